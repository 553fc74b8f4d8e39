"""Runs the benchmarks, and exits with 1 if an answer is wrong or a target is missed.

A scenario is a module in this folder with a function `run(bench: Bench)`.
"""

import argparse
import importlib
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from harness import FOLDER, Bench, describe_machine
from race import PARTS


def main() -> int:
    sources = {path.stem: path.read_text() for path in sorted(FOLDER.glob("*.py"))}
    known = [name for name, source in sources.items() if "\ndef run(" in source]
    parser = argparse.ArgumentParser(prog="benches/run", description=__doc__.splitlines()[0])
    parser.add_argument("scenarios", nargs="*", help=f"any of {', '.join(known)} (all)")
    parser.add_argument("--rows", type=int, default=1_000_000, help="of orders (1,000,000)")
    parser.add_argument("--tables", type=int, default=5000, help="for many_tables (5,000)")
    parser.add_argument("--repeat", type=int, default=3, help="a time is the median of these (3)")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the race in")
    parser.add_argument(
        "--parts",
        type=lambda names: names.split(","),
        default=[],
        help=f"of the race, with commas between: {', '.join(PARTS)} (all)",
    )
    parser.add_argument("--keep", type=Path, help="a folder that keeps the race's inputs")
    parser.add_argument("--prepare", action="store_true", help="only make the inputs to --keep")
    parser.add_argument("--baseline", type=Path, help="an earlier concord, for long_runs")
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(known):
        parser.error(f"there is no scenario {unknown.pop()}; choose from {', '.join(known)}")
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"the race has no part {unknown.pop()}; choose from {', '.join(PARTS)}")
    if arguments.prepare and (not arguments.keep or arguments.scenarios != ["race"]):
        parser.error("--prepare is for the race alone, and needs --keep")
    if arguments.rows < 100 or arguments.tables < 10 or arguments.repeat < 1:
        parser.error("--rows is at least 100, --tables 10 and --repeat 1")
    if arguments.check_arguments:
        return 0

    print(describe_machine())
    with ExitStack() as cleanup:
        binary = Path(os.environ["CONCORD_BIN"])
        sizes = arguments.rows, arguments.tables, arguments.repeat
        bench = Bench(binary, *sizes, cleanup, arguments.chart, arguments.baseline)
        bench.parts = arguments.parts
        bench.keep = arguments.keep
        bench.prepares = arguments.prepare
        for name in arguments.scenarios or known:
            importlib.import_module(name).run(bench)
    if bench.missed:
        print(f"\nMissed: {'; '.join(bench.missed)}")
    return 1 if bench.missed else 0


if __name__ == "__main__":
    sys.exit(main())
