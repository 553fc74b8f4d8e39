"""An imitation of ClickHouse's HTTP interface, in front of chDB, which is ClickHouse's own engine.

Usage: clickhouse_server.py PORT TLS_PORT PASSWORD

It runs in a folder that has server.pem and server.key. SQL, settings, formats and errors are the
engine's. Logins are ours: each has the password, and a profile of settings.
"""

import base64
import re
import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import chdb

PROFILES: dict[str, dict[str, str]] = {
    "concord": {},
    "locked": {"readonly": "1"},
    # Settings under which answers would be cut short or spelled in other ways.
    "careless": {
        "max_result_rows": "1000",
        "result_overflow_mode": "break",
        "limit": "2",
        "count_distinct_implementation": "uniq",
        "output_format_decimal_trailing_zeros": "1",
        "session_timezone": "America/New_York",
    },
}
# A server's zone is not always UTC.
DEFAULTS = {"session_timezone": "Asia/Kolkata", "max_threads": "1"}

port, tls_port, password = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3]


def quoted(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def run(sql: str, user: str, parameters: dict[str, str]) -> bytes:
    """Runs one statement as a request with these parameters would."""
    # chDB picks the ids of queries itself, so a comment carries the client's.
    if query_id := parameters.pop("query_id", None):
        sql = f"{sql}\n-- {query_id}"
    if kill := re.fullmatch(r"KILL QUERY WHERE query_id = '([\w-]+)' ASYNC", sql):
        sql = f"KILL QUERY WHERE endsWith(query, '-- {kill[1]}') ASYNC"
    output_format = parameters.pop("default_format", "TabSeparated")
    with chdb.connect("data") as connection:
        connection.query(f"USE `{parameters.pop('database', 'default')}`")
        for settings in (DEFAULTS | PROFILES[user], parameters):
            if settings:
                pairs = (f"{name} = {quoted(value)}" for name, value in settings.items())
                connection.query(f"SET {', '.join(pairs)}")
        return bytes(connection.query(sql, output_format).bytes())


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        sql = self.rfile.read(int(self.headers["Content-Length"])).decode()
        login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic "))
        user, _, given = login.decode().partition(":")
        if user not in PROFILES or given != password:
            error = f"Code: 516. DB::Exception: {user}: Authentication failed.\n"
            return self.answer(403, error.encode())
        parameters = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        try:
            status, body = 200, run(sql, user, parameters)
        except Exception as error:
            status, body = 500, f"{error}\n".encode()
        self.answer(status, body)

    def answer(self, status: int, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def main() -> None:
    # The engine lives for as long as one connection does.
    with chdb.connect("data"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("server.pem", "server.key")
        secure = ThreadingHTTPServer(("127.0.0.1", tls_port), Handler)
        secure.socket = context.wrap_socket(secure.socket, server_side=True)
        threading.Thread(target=secure.serve_forever, daemon=True).start()
        ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


main()
