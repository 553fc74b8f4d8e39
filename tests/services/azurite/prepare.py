"""Makes a container in Azurite, and prints a SAS token that may read and list.

Usage: prepare.py ENDPOINT ACCOUNT KEY CONTAINER
"""

import base64
import hmac
import sys
import urllib.request
from urllib.parse import urlencode

endpoint, account, key, container = sys.argv[1:]


def account_sas(rights: str) -> str:
    expiry, version = "2099-01-01T00:00:00Z", "2019-12-12"
    signed = "\n".join([account, rights, "b", "sco", "", expiry, "", "", version, ""])
    signature = base64.b64encode(hmac.digest(base64.b64decode(key), signed.encode(), "sha256"))
    return urlencode(
        {"sv": version, "ss": "b", "srt": "sco", "sp": rights, "se": expiry, "sig": signature}
    )


address = f"{endpoint}/{container}?restype=container&{account_sas('cw')}"
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
opener.open(urllib.request.Request(address, method="PUT"))
print(account_sas("rl"))
