"""Concord beside its peers, on files and on databases, and on harder and larger inputs.

A part makes all its inputs before its first `race`, where `--prepare` ends it.
"""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import cases
import chart
from cases import Case
from harness import MB, Bench, Database, Measured
from orders import hash_floor, text_bytes
from processes import cluster, peak_bytes
from tools import (
    RELADIFF_TUNED,
    Entry,
    Prepared,
    Result,
    at_least,
    at_most,
    compara,
    concord,
    duckdb,
    parity,
    race,
    reladiff,
    under_megabytes,
    venn,
)

# The results that a part adds to the chart, under their title.
Chart = dict[str, dict[str, Result]]
Sized = Callable[[Bench, int], Case]
# A check of any size stays within this.
FLAT_MEGABYTES = 256


def run(bench: Bench) -> None:
    groups: Chart = {}
    for name in bench.parts or PARTS:
        started = time.perf_counter()
        with suppress(Prepared):
            groups |= PARTS[name](bench) or {}
        print(f"  ({name} took {time.perf_counter() - started:.0f} s)", flush=True)
    if bench.chart and groups:
        bench.chart.write_text(chart.draw(groups))


def on_files(bench: Bench, case: Case, title: str) -> dict[str, Result]:
    peers = {"compara": compara(case), "venn": venn(case), "DuckDB": duckdb(case)}
    return race(bench, title, {"Concord": concord(bench, case)} | peers)


def csv(bench: Bench) -> Chart:
    case = cases.csv_files(bench, bench.rows)
    title = f"CSV against CSV, {case.rows:,} rows"
    results = on_files(bench, case, title)
    ratio = results["Concord"].seconds / results["compara"].seconds
    at_most(bench, "CSV, time against compara", ratio, 1)
    under_megabytes(bench, "CSV, peak memory", results["Concord"].peak_bytes, 200)
    return {title: results}


def json_lines(bench: Bench) -> None:
    case = cases.json_lines_files(bench, bench.rows)
    results = on_files(bench, case, f"JSON Lines against JSON Lines, {case.rows:,} rows")
    ratio = results["Concord"].seconds / results["compara"].seconds
    bench.report("JSON Lines, time against compara", f"{ratio:.2f} x")


def parquet(bench: Bench) -> Chart:
    case = cases.parquet_files(bench, bench.rows)
    title = f"Parquet against Parquet, {case.rows:,} rows in different orders"
    results = on_files(bench, case, title)
    ratio = results["Concord"].seconds / results["venn"].seconds
    at_most(bench, "Parquet, time against venn", ratio, 0.75)
    under_megabytes(bench, "Parquet, peak memory", results["Concord"].peak_bytes, FLAT_MEGABYTES)
    return {title: results}


def engines(bench: Bench) -> Chart:
    case = cases.two_engines(bench, bench.rows)
    source, target = Database(case.sides[0]), Database(case.sides[2])
    hash_floor(source, target)  # Brings both tables into memory.
    entries = {
        "the hash floor": lambda: (hash_floor(source, target), None),
        "Concord": concord(bench, case),
        "Concord, streamed": concord(bench, case.with_flag("--strategy=stream")),
        "DuckDB": duckdb(case),
    }
    title = f"PostgreSQL against MariaDB, {case.rows:,} rows"
    results = race(bench, title, entries)
    floor, pushed, _, duck = results.values()
    at_most(bench, "against the hash floor", pushed.seconds / floor.seconds, 1.25)
    at_least(bench, "speed against DuckDB", duck.seconds / pushed.seconds, 1)
    share = pushed.network_bytes / (2 * text_bytes(source, "orders"))
    bench.report("bytes against the tables'", f"{share:.2%}", "under 1%", share < 0.01)
    under_megabytes(bench, "peak memory", pushed.peak_bytes, 200)
    return {title: results}


def bisecting_peers(bench: Bench) -> Chart:
    case = cases.two_engines(bench, bench.rows)
    peers = {
        "reladiff, tuned": reladiff(case, *RELADIFF_TUNED),
        "reladiff": reladiff(case),
        "parity-diff": parity(case),
    }
    title = f"PostgreSQL against MariaDB, {case.rows:,} rows, beside tools that bisect"
    results = race(bench, title, {"Concord": concord(bench, case)} | peers, once=list(peers))
    fastest = min(results[name].seconds for name in peers)
    at_least(bench, "speed against the fastest of them", fastest / results["Concord"].seconds, 1)
    return {title: results}


def postgres(bench: Bench) -> Chart:
    case = cases.postgres_tables(bench, bench.rows)
    entries = {
        "Concord": concord(bench, case),
        "Concord, streamed": concord(bench, case.with_flag("--strategy=stream")),
        "DuckDB": duckdb(case),
    }
    title = f"PostgreSQL against PostgreSQL, {case.rows:,} rows"
    results = race(bench, title, entries)
    pushed, streamed, duck = results.values()
    at_most(bench, "time against DuckDB", pushed.seconds / duck.seconds, 0.8)
    share = pushed.network_bytes / duck.network_bytes
    bench.report("bytes against DuckDB's", f"{share:.2%}", "under 1%", share < 0.01)
    at_least(bench, "streamed, speed against DuckDB", duck.seconds / streamed.seconds, 1.2)
    return {title: results}


def harder(bench: Bench, title: str, usual: Sized, limits: dict[str, tuple[Sized, float]]) -> None:
    """Times each case against the `usual` one, which has 100 differences."""
    entries = {"Concord": concord(bench, usual(bench, bench.rows))}
    for what, (sized, _) in limits.items():
        entries[f"Concord, {what}"] = concord(bench, sized(bench, bench.rows))
    results = race(bench, title, entries)
    for what, (_, limit) in limits.items():
        ratio = results[f"Concord, {what}"].seconds / results["Concord"].seconds
        at_most(bench, f"{what}, against the usual", ratio, limit)


def harder_on_postgres(bench: Bench) -> None:
    limits: dict[str, tuple[Sized, float]] = {
        "a CSV export": (cases.csv_export, 2),
        "1% differ": (cases.postgres_one_percent, 1.8),
    }
    harder(bench, "PostgreSQL against PostgreSQL, and harder", cases.postgres_tables, limits)


def harder_on_engines(bench: Bench) -> None:
    limits: dict[str, tuple[Sized, float]] = {
        "1% differ": (cases.two_engines_one_percent, 1.8),
        "all differ": (cases.two_engines_all_differing, 3),
        "a text key": (cases.text_key, 2),
    }
    harder(bench, "PostgreSQL against MariaDB, and harder", cases.two_engines, limits)


def composite_key(bench: Bench) -> None:
    case = cases.composite_key(bench, bench.rows)
    entries = {
        "Concord": concord(bench, case),
        "Concord, key reversed": concord(bench, case.with_flag("--key=id,tenant_id")),
    }
    results = race(bench, f"The key (tenant_id, id), 3 tenants, {case.rows:,} rows", entries)
    under_megabytes(bench, "a composite key, bytes sent", results["Concord"].network_bytes, 2)


def json_documents(bench: Bench) -> None:
    case = cases.json_documents(bench, bench.rows)
    entries = {
        "Concord": concord(bench, case),
        "Concord, streamed": concord(bench, case.with_flag("--strategy=stream")),
    }
    title = f"Equal JSON with its keys in another order, {case.rows:,} rows, against MariaDB"
    pushed, streamed = race(bench, title, entries).values()
    # The documents are a tenth of the tables' bytes.
    at_most(
        bench, "JSON, bytes against all rows", pushed.network_bytes / streamed.network_bytes, 0.5
    )
    report = json.loads(pushed.stdout)
    share = report["values_read"] / (2 * case.rows)
    is_told = share <= 0.1 or "document" in (report["notes"] or "")
    bench.report("JSON, rows whose values left", f"{share:.0%}", "a note if over 10%", is_told)


def identical(bench: Bench) -> None:
    source, _, target, table = cases.two_engines(bench, bench.rows).sides
    if bench.prepares:
        return

    def rows_read() -> tuple[int, int]:
        time.sleep(1)  # A backend reports its figures as it ends.
        in_postgres = Database(source).sql(
            "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables "
            f"WHERE relname = '{table}'"
        )
        in_mariadb = Database(target).sql("SHOW GLOBAL STATUS LIKE 'Rows_read'").split()[1]
        return int(in_postgres), int(in_mariadb)

    bench.heading("Identical tables: the rows that each server read, against the table's")
    before = rows_read()
    _, is_right = concord(bench, Case((source, table, target, table), bench.rows, (0, 0, 0)))()
    for name, start, end in zip(["PostgreSQL", "MariaDB"], before, rows_read(), strict=True):
        scans = (end - start) / bench.rows
        bench.report(name, f"{scans:.3f} scans", "one", 0.99 < scans < 1.01 and bool(is_right))


def tiny(bench: Bench) -> None:
    case = cases.two_engines(bench, 100)
    entries = {"Concord": concord(bench, case), "reladiff": reladiff(case)}
    ours, other = race(bench, "Two tables of 100 rows", entries).values()
    at_most(bench, "tiny tables, against reladiff", ours.seconds / other.seconds, 1 / 3)


def on_cluster(bench: Bench, case: Case, executors: int) -> Entry:
    """Concord with executors on a core each: the CPU of all processes, and the peak of any."""

    def enter() -> tuple[Measured, bool]:
        with cluster(bench, sorted(os.sched_getaffinity(0))[:executors]) as running:
            spread = replace(case, flags=(*case.flags, *running.flags))
            idle = running.cpu_seconds()
            measured, is_right = concord(bench, spread)()
            used = running.cpu_seconds() - idle
            peak = max(measured.peak_bytes, *map(peak_bytes, running.executors))
        has_run = "the cluster ran" in (json.loads(measured.stdout)["notes"] or "")
        cpu = measured.client_cpu + used
        whole = replace(
            measured, peak_bytes=peak, client_cpu=cpu, server_cpu=measured.server_cpu - used
        )
        return whole, bool(is_right) and has_run

    return enter


def cluster_speed(bench: Bench) -> None:
    case = cases.parquet_files(bench, bench.rows)
    entries = {
        "Concord, one executor": on_cluster(bench, case, 1),
        "Concord, two executors": on_cluster(bench, case, 2),
    }
    one, two = race(bench, f"A cluster on Parquet, {case.rows:,} rows", entries).values()
    at_least(bench, "two executors, speed against one", one.seconds / two.seconds, 1.6)


def cluster_cpu(bench: Bench) -> None:
    case = cases.parquet_files(bench, bench.rows).all_differing()
    entries = {"Concord": concord(bench, case), "Concord, a cluster": on_cluster(bench, case, 2)}
    title = f"A cluster on Parquet, {case.rows:,} rows that all differ"
    alone, spread = race(bench, title, entries).values()
    at_most(bench, "a cluster, CPU against one process", spread.cpu_seconds / alone.cpu_seconds, 2)


def ten_times(name: str, sized: Sized, enter: Callable[[Bench, Case], Entry], bench: Bench) -> None:
    """Time must grow no faster than the rows, and memory not with them."""
    small, large = sized(bench, bench.rows), sized(bench, 10 * bench.rows)
    if large.sides[2].startswith("mysql") and not bench.prepares:
        # Both sizes are to be read from memory.
        target = Database(large.sides[2])
        pool = target.sql("SELECT @@innodb_buffer_pool_size")
        target.sql(f"SET GLOBAL innodb_buffer_pool_size = {int(pool) + 300 * large.rows}")
        bench.cleanup.callback(target.sql, f"SET GLOBAL innodb_buffer_pool_size = {pool}")
    entries = {"Concord, a tenth": enter(bench, small), "Concord": enter(bench, large)}
    tenth, whole = race(bench, f"{name}: {large.rows:,} rows", entries).values()
    at_most(bench, f"{name}, time", whole.seconds / tenth.seconds, 11)
    limit = max(FLAT_MEGABYTES, round(1.25 * tenth.peak_bytes / MB))
    under_megabytes(bench, f"{name}, peak memory", whole.peak_bytes, limit)


SIZED: dict[str, Sized] = {
    "csv": cases.csv_files,
    "json_lines": cases.json_lines_files,
    "parquet": cases.parquet_files,
    "export": cases.csv_export,
    "one_percent": cases.postgres_one_percent,
    "composite_key": cases.composite_key,
    "json": cases.json_documents,
    "engines": cases.two_engines,
    "all_differ": cases.two_engines_all_differing,
}
PARTS: dict[str, Callable[[Bench], Chart | None]] = {
    "csv": csv,
    "json_lines": json_lines,
    "parquet": parquet,
    "postgres": postgres,
    "postgres_harder": harder_on_postgres,
    "engines": engines,
    "engines_harder": harder_on_engines,
    "bisecting_peers": bisecting_peers,
    "composite_key": composite_key,
    "json": json_documents,
    "identical": identical,
    "tiny": tiny,
    "cluster_speed": cluster_speed,
    "cluster_cpu": cluster_cpu,
    **{f"{name}_x10": partial(ten_times, f"{name}_x10", SIZED[name], concord) for name in SIZED},
    "cluster_x10": partial(
        ten_times,
        "cluster_x10",
        lambda bench, rows: cases.parquet_files(bench, rows).all_differing(),
        partial(on_cluster, executors=2),
    ),
}
