"""Prints what PostgreSQL stores for a password, with one round of hashing in place of 4,096.

The server tells each client how many rounds to do. Unoptimized, the usual number costs the tests
more time than all else that they do with a connection.
"""

import hashlib
import hmac
import secrets
from base64 import b64encode

ROUNDS = 1


def verifier(password: str) -> str:
    salt = secrets.token_bytes(16)
    salted = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, ROUNDS)
    stored_key = hashlib.sha256(hmac.digest(salted, b"Client Key", "sha256")).digest()
    server_key = hmac.digest(salted, b"Server Key", "sha256")
    salt_text, *keys = (b64encode(part).decode() for part in (salt, stored_key, server_key))
    return f"SCRAM-SHA-256${ROUNDS}:{salt_text}${':'.join(keys)}"


if __name__ == "__main__":
    print(verifier(input()))
