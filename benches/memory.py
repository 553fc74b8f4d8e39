"""The part of the scenario `server` that holds checks and executors to `--memory-limit 128M`.

Each case runs at its size and at ten times it. It must peak under 350 MB, and either give the right
answer or be refused with SQLSTATE 53200. The largest cases need about 20 GB in TMPDIR.
"""

import json
import os
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import MB, Bench
from processes import cluster, member, peak_bytes

LIMIT = "--memory-limit=128M"
PEAK_TARGET = 350 * MB
STORE_TARGET = 50 * MB
REFUSED = "refused"
WRITE = """
import sys, duckdb
duckdb.sql(f"COPY ({sys.argv[1]}) TO '{sys.argv[2]}' (FORMAT parquet, {sys.argv[3]})")"""


@dataclass(frozen=True)
class Outcome:
    """What a case ended in. `answer` is REFUSED for SQLSTATE 53200."""

    answer: str
    expected: str
    peak_bytes: int
    store_bytes: int = 0


class Server:
    """`concord serve`, asked over HTTP."""

    def __init__(self, process: subprocess.Popen[str], address: str, store: Path) -> None:
        self.process = process
        self.address = address
        self.store = store

    def post(self, path: str, body: dict[str, str]) -> Any:
        """The reply, or None if the server refuses for want of memory."""
        headers = {"content-type": "application/json"}
        request = urllib.request.Request(
            f"http://{self.address}{path}", json.dumps(body).encode(), headers
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request) as reply:
                return json.load(reply)
        except urllib.error.HTTPError as reply:
            error = json.load(reply)["error"]
            if error["code"] == "53200":
                return None
            raise SystemExit(f"{path} failed: {error}") from None

    def sql(self, sql: str) -> str:
        """The first row, with commas between its cells."""
        reply = self.post("/sql", {"sql": sql})
        return REFUSED if reply is None else ",".join(map(str, reply["rows"][0]))

    def outcome(self, answer: str, expected: str) -> Outcome:
        stored = sum(file.stat().st_size for file in self.store.parent.glob("store.db*"))
        return Outcome(answer, expected, peak_bytes(self.process), stored)


def memory_of_checks(bench: Bench) -> None:
    bench.heading("Peak memory of checks at --memory-limit 128M, at one size and ten times it")
    cases: list[tuple[str, int, Callable[[Bench, int], Outcome]]] = [
        ("rows of 1 MB over HTTP", 600, long_rows_over_http),
        ("rows of 1 MB in a monitor", 600, long_rows_in_a_monitor),
        ("of one 100 KB value, checked", 20_000, dictionary_in_a_check),
        ("of one 100 KB value, in SQL", 20_000, dictionary_in_sql),
        ("rows of 50 MB in Parquet", 6, huge_rows_in_parquet),
        ("rows of 50 MB in PostgreSQL", 6, huge_rows_in_postgres),
        ("groups", 200_000, many_groups),
        ("rows on an executor", 12_000_000, differing_rows_on_an_executor),
    ]
    for name, size, case in cases:
        for rows in size, 10 * size:
            started = time.perf_counter()
            outcome = case(bench, rows)
            report(bench, f"{rows:,} {name}", outcome, time.perf_counter() - started)


def report(bench: Bench, what: str, outcome: Outcome, seconds: float) -> None:
    if outcome.answer not in (outcome.expected, REFUSED):
        bench.report(what, outcome.answer, outcome.expected, False)
        return
    ending = "53200, " if outcome.answer == REFUSED else ""
    figures = f"{ending}{outcome.peak_bytes / MB:.0f} MB, {seconds:.0f} s"
    bench.report(what, figures, f"under {PEAK_TARGET // MB} MB", outcome.peak_bytes < PEAK_TARGET)
    if outcome.store_bytes > MB:
        stored, target = f"{outcome.store_bytes / MB:.0f} MB", f"under {STORE_TARGET // MB} MB"
        bench.report("  and in the store", stored, target, outcome.store_bytes < STORE_TARGET)


def long_rows_over_http(bench: Bench, rows: int) -> Outcome:
    source, target = one_value_files(rows, 1_000_000)
    with serve(bench) as server:
        sides = {"source_fqn": source, "target_fqn": target, "key": "id"}
        done = server.post("/reconciliation/row-level", sides)
        answer = REFUSED if done is None else f"{done['changed']},{len(done['diffs'])}"
        return server.outcome(answer, f"{rows},{min(rows, 10_000)}")


def long_rows_in_a_monitor(bench: Bench, rows: int) -> Outcome:
    source, target = one_value_files(rows, 1_000_000)
    cells = f"SELECT * FROM reconcile_diff('{source}', '{target}', key => 'id')"
    with serve(bench, f"CREATE MONITOR m SCHEDULE '0 0 1 1 *' CHECK cells AS ({cells})") as server:
        server.sql("RUN MONITOR m")
        kept = server.sql("SELECT count(*) FROM concord.differences")
        return server.outcome(kept, str(min(rows, 10_000)))


def dictionary_in_a_check(bench: Bench, rows: int) -> Outcome:
    source = one_value_file(rows, 100_000, "a")
    check = (
        f"SELECT status, source_rows FROM reconcile_content('{source}', '{source}', key => 'id')"
    )
    return statement(bench, check, f"pass,{rows}")


def dictionary_in_sql(bench: Bench, rows: int) -> Outcome:
    source = one_value_file(rows, 100_000, "a")
    sql = f"SELECT sum(octet_length(v)) FROM '{source}' WHERE id % 2 = 0"
    return statement(bench, sql, str((rows + 1) // 2 * 100_000))


def huge_rows_in_parquet(bench: Bench, rows: int) -> Outcome:
    source, target = one_value_files(rows, 50_000_000)
    sql = f"SELECT count(*) FROM reconcile_diff('{source}', '{target}', key => 'id')"
    return statement(bench, sql, str(rows))


def huge_rows_in_postgres(bench: Bench, rows: int) -> Outcome:
    database = bench.database("postgres")
    database.sql(f"""CREATE TABLE seed AS SELECT repeat('a', 50000000) a, repeat('b', 50000000) b;
        CREATE TABLE a AS SELECT id, a AS v FROM seed, generate_series(1, {rows}) id;
        CREATE TABLE b AS SELECT id, b AS v FROM seed, generate_series(1, {rows}) id""")
    sql = "SELECT count(*) FROM reconcile_diff('db.a', 'db.b', key => 'id', strategy => 'stream')"
    return statement(bench, sql, str(rows), f"CREATE SOURCE db FROM '{database.url}'")


def many_groups(bench: Bench, rows: int) -> Outcome:
    file = parquet(f"numbers_{rows}_0", numbers(rows, 0), "PARQUET_VERSION V2")
    check = f"reconcile_content('{file}', '{file}', key => 'id', group_by => 'id')"
    return statement(bench, f"SELECT count(*) FROM {check} WHERE status = 'pass'", str(rows))


def differing_rows_on_an_executor(bench: Bench, rows: int) -> Outcome:
    source, target = (
        parquet(f"numbers_{rows}_{value}", numbers(rows, value), "PARQUET_VERSION V2")
        for value in (0, 1)
    )
    check = f"SELECT changed FROM reconcile_content('{source}', '{target}', key => 'id')"
    with cluster(bench, [min(os.sched_getaffinity(0))], LIMIT) as running:
        command = [str(bench.binary), "sql", LIMIT, *running.flags, "--format=csv", "-c", check]
        done = subprocess.run(command, capture_output=True, text=True)
        answer = (done.stdout.splitlines() or [done.stderr])[-1]
        return Outcome(answer, str(rows), peak_bytes(running.executors[0]))


def statement(bench: Bench, sql: str, expected: str, init: str = "") -> Outcome:
    with serve(bench, init) as server:
        return server.outcome(server.sql(sql), expected)


def numbers(rows: int, value: int) -> str:
    return f"SELECT range AS id, {value} AS v FROM range({rows})"


def one_value_files(rows: int, value_bytes: int) -> tuple[str, str]:
    """A source and a target in which every row differs."""
    return one_value_file(rows, value_bytes, "a"), one_value_file(rows, value_bytes, "b")


def one_value_file(rows: int, value_bytes: int, mark: str) -> str:
    """A small file with one long value in every row, which has `mark` in its middle."""
    half = value_bytes // 2
    value = f"repeat('x', {half}) || '{mark}' || repeat('x', {half - 1})"
    limits = f"STRING_DICTIONARY_PAGE_SIZE_LIMIT {2 * value_bytes + MB}, DICTIONARY_SIZE_LIMIT 2"
    query = f"SELECT range AS id, {value} AS v FROM range({rows})"
    return parquet(f"one_value_{rows}_{value_bytes}_{mark}", query, limits)


def parquet(name: str, query: str, options: str) -> str:
    """The path of a file that DuckDB writes once, beside the benchmarks' Python environment."""
    peers = Path(os.environ["CONCORD_BENCH_PEERS"])
    path = peers.parent.parent / "memory-bench" / f"{name}.parquet"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial")
        subprocess.run([peers / "python", "-c", WRITE, query, partial, options], check=True)
        partial.rename(path)
    return str(path)


@contextmanager
def serve(bench: Bench, init: str = "") -> Iterator[Server]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "init.sql").write_text(init)
        ports = [f"--{name}=127.0.0.1:0" for name in ("pg", "flight", "http")]
        words = ["serve", f"--state={folder}/store.db", f"--init={folder}/init.sql", LIMIT, *ports]
        with member(bench, folder, words, "ready") as (process, ready):
            yield Server(process, ready["http"], Path(folder, "store.db"))
