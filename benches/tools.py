"""The tools in the race: how each is run on two tables, and how its answer is read."""

import csv
import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from cases import Case
from harness import FOLDER, MB, Bench, Measured, measure, peer
from orders import COLUMNS, counts

# Runs a tool once. Gives also whether its answer was right, or `None` if it has no answer.
Entry = Callable[[], tuple[Measured, bool | None]]

RELADIFF_TUNED = ["-j2", "--assume-unique-key", "--bisection-factor=128", "--skip-sort-results"]


@dataclass(frozen=True)
class Result:
    """Medians of several runs, and the largest of their peaks."""

    seconds: float
    network_bytes: float
    peak_bytes: int
    # Of the tool alone.
    cpu_seconds: float
    # What the first run printed.
    stdout: str


class Prepared(Exception):
    """Ends a part of the race under `--prepare`, when it has made its inputs."""


def concord(bench: Bench, case: Case) -> Entry:
    """`concord diff`, which does the same work for JSON as for its usual report."""

    def enter() -> tuple[Measured, bool]:
        words = [*filter(None, case.sides), "--format=json", "--show=10", *case.flags]
        measured = bench.concord("diff", *words)
        has_findings = bool(json.loads(measured.stdout)["findings"])
        return measured, counts(measured) == case.expected and has_findings == any(case.expected)

    return enter


def duckdb(case: Case) -> Entry:
    return lambda: signed(measure(peer("python"), str(FOLDER / "duck.py"), *case.sides), case)


def compara(case: Case) -> Entry:
    def enter() -> tuple[Measured, bool]:
        with tempfile.TemporaryDirectory() as folder:
            files = filter(None, case.sides)
            measured = measure(
                peer("compara"), "compare", *files, "-k", "id", "--export-dir", folder
            )
            kinds = "removed", "added", "changed"
            found = tuple(len(read_csv(Path(folder, f"{kind}.csv"))) for kind in kinds)
        return measured, found == case.expected

    return enter


def venn(case: Case) -> Entry:
    def enter() -> tuple[Measured, bool]:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "differences.csv")
            flags = ["--key", "id", "--mode", "stream", "--output", str(output)]
            measured = measure(peer("venn"), *filter(None, case.sides), *flags)
            kinds = [row["diff_status"] for row in read_csv(output)]
        return measured, tuple(map(kinds.count, ["removed", "added", "changed"])) == case.expected

    return enter


def read_csv(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def reladiff(case: Case, *flags: str) -> Entry:
    words = [word.replace("postgres://", "postgresql://") for word in case.sides]
    columns = [f"--columns={name}" for name in COLUMNS.split(", ")[1:]]
    return lambda: signed(measure(peer("reladiff"), *words, *columns, *flags), case)


def parity(case: Case) -> Entry:
    def enter() -> tuple[Measured, bool]:
        names = ["--a", "--a-table", "--b", "--b-table"]
        flags = [f"{name}={value}" for name, value in zip(names, case.sides, strict=True)]
        measured = measure(peer("parity"), "diff", *flags, "--key=id", "--json")
        kinds = [each["kind"] for each in json.loads(measured.stdout)["differences"]]
        found = tuple(map(kinds.count, ["only_in_a", "only_in_b", "different"]))
        return measured, found == case.expected

    return enter


def signed(measured: Measured, case: Case) -> tuple[Measured, bool]:
    """Reads lines that start with `-` or `+` and a key."""
    lines = [line.replace(",", " ").split() for line in measured.stdout.splitlines()]
    source, target = ({line[1] for line in lines if line[:1] == [sign]} for sign in "-+")
    found = len(source - target), len(target - source), len(source & target)
    return measured, found == case.expected


def race(
    bench: Bench, title: str, entries: dict[str, Entry], once: Sequence[str] = ()
) -> dict[str, Result]:
    """Runs the entries in turn, so that a change in the machine's load falls on all alike."""
    if bench.prepares:
        raise Prepared
    bench.heading(title)
    runs: dict[str, list[tuple[Measured, bool | None]]] = {name: [] for name in entries}
    for turn in range(bench.repeat):
        for name, enter in entries.items():
            if turn == 0 or name not in once:
                runs[name].append(enter())
    print(
        f"  {'':<26}{'wall s':>8}{'client CPU':>12}{'server CPU':>12}{'MB sent':>10}{'peak MB':>9}"
    )
    results = {}
    for name, outcomes in runs.items():
        each = [measured for measured, _ in outcomes]
        answers = {is_right for _, is_right in outcomes}
        result = results[name] = Result(
            median(one.seconds for one in each),
            median(one.network_bytes for one in each),
            max(one.peak_bytes for one in each),
            median(one.client_cpu for one in each),
            each[0].stdout,
        )
        print(
            f"  {name:<26}{result.seconds:>8.2f}{result.cpu_seconds:>12.2f}"
            f"{median(one.server_cpu for one in each):>12.2f}{result.network_bytes / MB:>10.1f}"
            f"{result.peak_bytes / MB:>9.0f}   "
            + ("WRONG" if False in answers else "right" if True in answers else ""),
            flush=True,
        )
        if name.startswith("Concord") and False in answers:
            bench.missed.append(f"the answer of {name} ({title})")
    return results


def under_megabytes(bench: Bench, what: str, size: float, limit: int) -> None:
    bench.report(what, f"{size / MB:.1f} MB", f"under {limit} MB", size < limit * MB)


def at_most(bench: Bench, what: str, ratio: float, limit: float) -> None:
    bench.report(what, f"{ratio:.2f} x", f"at most {limit:.3g} x", ratio <= limit)


def at_least(bench: Bench, what: str, ratio: float, limit: float) -> None:
    bench.report(what, f"{ratio:.2f} x", f"at least {limit:.3g} x", ratio >= limit)
