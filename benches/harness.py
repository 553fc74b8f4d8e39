"""What the scenarios share: scratch databases, a stopwatch, a byte counter and the report."""

import os
import re
import secrets
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlsplit

FOLDER = Path(__file__).parent
MB = 1_000_000


@dataclass(frozen=True)
class Database:
    """A database on PostgreSQL or MariaDB, reached through that engine's own client."""

    url: str

    @property
    def is_postgres(self) -> bool:
        return self.url.startswith("postgres")

    def client(self) -> list[str]:
        """The command that reads SQL from stdin and prints bare rows."""
        if self.is_postgres:
            return ["psql", "-XAtq", "-v", "ON_ERROR_STOP=1", self.url]
        url = urlsplit(self.url)
        return [
            *["mariadb", "--no-defaults", "-BN", "--local-infile", "--protocol=tcp"],
            *[f"--host={url.hostname}", f"--port={url.port or 3306}", f"--user={url.username}"],
            *[f"--password={unquote(url.password or '')}", "--default-character-set=utf8mb4"],
            url.path.lstrip("/"),
        ]

    def sql(self, text: str) -> str:
        done = subprocess.run(self.client(), input=text, text=True, capture_output=True)
        if done.returncode != 0:
            raise SystemExit(f"{self.client()[0]} failed: {done.stderr}")
        return done.stdout.strip()


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int
    stdout: str
    client_cpu: float
    # What the rest of the machine used meanwhile.
    server_cpu: float
    # Both ways on the loopback interface, with the headers of TCP.
    network_bytes: int


@dataclass
class Bench:
    binary: Path
    rows: int
    tables: int
    repeat: int
    cleanup: ExitStack
    chart: Path | None
    # An earlier version of the program, to measure against.
    baseline: Path | None
    # The parts of the race to run. With none, all of them.
    parts: Sequence[str] = ()
    # Where the race's files stay after the run. Its databases then stay too.
    keep: Path | None = None
    # The race makes its inputs, and times nothing.
    prepares: bool = False
    missed: list[str] = field(default_factory=list)
    _kept_databases: dict[tuple[str, str], Database] = field(default_factory=dict)

    def database(self, engine: str) -> Database:
        """A new database on `postgres` or `mysql`, which is dropped at the end."""
        server = Database(os.environ[f"CONCORD_TEST_{engine.upper()}_URL"])
        name = f"bench_{secrets.token_hex(6)}"
        server.sql(f"CREATE DATABASE {name}")
        force = "WITH (FORCE)" if server.is_postgres else ""
        self.cleanup.callback(server.sql, f"DROP DATABASE {name} {force}")
        return Database(urlsplit(server.url)._replace(path=f"/{name}").geturl())

    def kept_database(self, engine: str, name: str) -> Database:
        """The database of this name for the whole run, and with `keep` for later runs too."""
        if not self.keep:
            if (engine, name) not in self._kept_databases:
                self._kept_databases[engine, name] = self.database(engine)
            return self._kept_databases[engine, name]
        server = Database(os.environ[f"CONCORD_TEST_{engine.upper()}_URL"])
        name = f"bench_{name}"
        listing = "SELECT datname FROM pg_database" if server.is_postgres else "SHOW DATABASES"
        if name not in server.sql(listing).split():
            server.sql(f"CREATE DATABASE {name}")
        return Database(urlsplit(server.url)._replace(path=f"/{name}").geturl())

    @cached_property
    def folder(self) -> Path:
        """Where generated files go."""
        if not self.keep:
            return Path(self.cleanup.enter_context(tempfile.TemporaryDirectory()))
        self.keep.mkdir(parents=True, exist_ok=True)
        return self.keep.absolute()

    @cached_property
    def orders(self) -> Database:
        """The tables of orders.sql on PostgreSQL, loaded once for all scenarios."""
        return self.orders_of(self.rows)

    def orders_of(self, rows: int) -> Database:
        database = self.database("postgres")
        database.sql(f"\\set rows {rows}\n{(FOLDER / 'orders.sql').read_text()}")
        return database

    def concord(self, *arguments: str) -> Measured:
        return measure(str(self.binary), *arguments)

    def heading(self, text: str) -> None:
        print(f"\n{text}", flush=True)

    def report(self, what: str, value: str, target: str = "", met: bool = True) -> None:
        """Prints one figure, and its target if it has one."""
        verdict = f"{'met' if met else 'MISSED'}: {target}" if target else ""
        print(f"  {what:<38}{value:>26}   {verdict}".rstrip(), flush=True)
        if not met:
            self.missed.append(what)


def peer(program: str) -> str:
    """The path of a program in the peers' environment."""
    return str(Path(os.environ["CONCORD_BENCH_PEERS"], program))


def measure(*command: str) -> Measured:
    """Runs a tool to its end. Status 1, for differences, is no error."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        busy, sent, started = busy_seconds(), loopback_bytes(), time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        busy, sent = busy_seconds() - busy, loopback_bytes() - sent
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        stdout, stderr = output.read(), errors.read()
    if process.returncode not in (0, 1) or not stdout:
        said = stdout[:2000] + stderr[-2000:]
        raise SystemExit(f"{command[0]} ended with status {process.returncode}\n{said}")
    own = usage.ru_utime + usage.ru_stime
    return Measured(seconds, usage.ru_maxrss * 1024, stdout, own, max(busy - own, 0), sent)


def busy_seconds() -> float:
    user, nice, system, _, _, irq, softirq = Path("/proc/stat").read_text().split()[1:8]
    return sum(map(int, [user, nice, system, irq, softirq])) / os.sysconf("SC_CLK_TCK")


def loopback_bytes() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_bytes").read_text())


class Relay:
    """A loopback port in front of a database, which counts what passes.

    It costs CPU, so a run through it is never a timed one.
    """

    def __init__(self, url: str, requests_like: bytes = b"") -> None:
        self.bytes_received = 0
        # The requests that match `requests_like`. They can be read only with TLS off.
        self.requests = 0
        self._pattern = re.compile(requests_like)
        self._lock = threading.Lock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        parts = urlsplit(url)
        self._server = (
            parts.hostname,
            parts.port or (5432 if "postgres" in parts.scheme else 3306),
        )
        login, port = parts.netloc.rpartition("@")[0], self._listener.getsockname()[1]
        self.url = parts._replace(netloc=f"{login}@127.0.0.1:{port}").geturl()

    def __enter__(self) -> "Relay":
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                server = socket.create_connection(self._server)
                for ends in (client, server, False), (server, client, True):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, reader: socket.socket, writer: socket.socket, is_reply: bool) -> None:
        with suppress(OSError):
            writer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := reader.recv(1 << 16):
                with self._lock:
                    if is_reply:
                        self.bytes_received += len(data)
                    elif self._pattern.search(data):
                        self.requests += 1
                writer.sendall(data)
            writer.shutdown(socket.SHUT_WR)


def spread(seconds: Sequence[float]) -> str:
    return f"{min(seconds):.2f} to {max(seconds):.2f} s"


def describe_machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    versions = [
        Database(os.environ["CONCORD_TEST_POSTGRES_URL"]).sql("SHOW server_version").split()[0],
        Database(os.environ["CONCORD_TEST_MYSQL_URL"]).sql("SELECT version()").split("-")[0],
    ]
    return (
        f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else 'unknown'}), "
        f"{memory:.0f} GiB, load {os.getloadavg()[0]:.1f}; "
        f"PostgreSQL {versions[0]}, MariaDB {versions[1]}"
    )
