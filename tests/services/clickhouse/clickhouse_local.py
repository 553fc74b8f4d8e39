"""Runs clickhouse-local from chDB's library with its HTTP interface open, and puts TLS in front.

Usage: clickhouse_local.py LIBRARY CONFIG PORT TLS_PORT

It runs in a folder that has server.pem and server.key. clickhouse-local has the server's own HTTP
handler and access control, but cannot listen for TLS.
"""

import asyncio
import contextlib
import ctypes
import ssl
import sys
import threading

library_path, config, port, tls_port = sys.argv[1:]

# The listener lasts for as long as the statements do.
STATEMENTS = """SYSTEM START LISTEN HTTP;
    SELECT sleepEachRow(1) FROM system.numbers SETTINGS max_block_size = 1 FORMAT Null"""


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()


async def forward(from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
    from_server, to_server = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(from_client, to_server), copy(from_server, to_client))


async def serve_tls() -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server = await asyncio.start_server(forward, "127.0.0.1", tls_port, ssl=context)
    await server.serve_forever()


def run_clickhouse() -> bytes:
    """Returns only if ClickHouse has failed, with its error."""
    options = [f"--config-file={config}", f"--http_port={port}", f"--query={STATEMENTS}"]
    words = [word.encode() for word in ["clickhouse", *options]]
    library = ctypes.CDLL(library_path)
    library.chdb_query_cmdline.restype = ctypes.c_void_p
    library.chdb_result_error.restype = ctypes.c_char_p
    result = library.chdb_query_cmdline(len(words), (ctypes.c_char_p * len(words))(*words))
    return library.chdb_result_error(ctypes.c_void_p(result)) or b"ClickHouse has ended"


threading.Thread(target=asyncio.run, args=[serve_tls()], daemon=True).start()
sys.exit(run_clickhouse().decode())
