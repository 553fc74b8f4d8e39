#!/usr/bin/env python3
# /// script
# requires-python = ">=3.9"
# dependencies = ["wheel==0.48.0"]
# ///
"""Makes an optimized build, and writes a wheel that holds the stripped program.

CONCORD_BIN names a program to pack in place of a new build. The wheel's tag claims no more than
Linux and this processor: `auditwheel repair` finds the manylinux tag that a published one needs.
"""

import argparse
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from wheel.wheelfile import WheelFile

ROOT = Path(__file__).resolve().parent.parent

METADATA = """\
Metadata-Version: 2.4
Name: concord
Version: {version}
Summary: Finds out whether a copy holds the same data as the original, which rows differ, and why
License-Expression: Apache-2.0
License-File: LICENSE
Description-Content-Type: text/markdown

{readme}"""

WHEEL = """\
Wheel-Version: 1.0
Generator: build_wheel.py
Root-Is-Purelib: false
Tag: {tag}
"""


def build_program() -> Path:
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release" / "concord"


def write_wheel(program: Path, folder: Path, compression: int) -> Path:
    printed = subprocess.check_output([program, "--version"], text=True)
    # Cargo's 1.0.0-rc.1 is 1.0.0rc.1 to Python, where a hyphen would end that part of the name.
    version = printed.split()[1].replace("-", "")
    tag = f"py3-none-linux_{platform.machine()}"
    path = folder / f"concord-{version}-{tag}.whl"
    with tempfile.TemporaryDirectory() as stage:
        # An installer puts the files of this folder on the path, so no Python runs with them.
        scripts = Path(stage, f"concord-{version}.data", "scripts")
        scripts.mkdir(parents=True)
        subprocess.run(["strip", "-o", scripts / "concord", program], check=True)
        (scripts / "concord").chmod(0o755)

        info = Path(stage, f"concord-{version}.dist-info")
        (info / "licenses").mkdir(parents=True)
        shutil.copy(ROOT / "LICENSE", info / "licenses")
        readme = (ROOT / "README.md").read_text(encoding="utf-8")
        metadata = METADATA.format(version=version, readme=readme)
        (info / "METADATA").write_text(metadata, encoding="utf-8")
        (info / "WHEEL").write_text(WHEEL.format(tag=tag), encoding="utf-8")

        folder.mkdir(parents=True, exist_ok=True)
        with WheelFile(path, "w", compression=compression) as wheel:
            wheel.write_files(stage)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=Path("dist"), help="default: dist")
    parser.add_argument("--no-compression", action="store_true", help="quicker, and much larger")
    arguments = parser.parse_args()
    if sys.platform != "linux":
        parser.error("wheels are made for Linux only")
    given = os.environ.get("CONCORD_BIN")
    program = Path(given).resolve() if given else build_program()
    if not program.is_file():
        parser.error(f"there is no program {program}")
    compression = zipfile.ZIP_STORED if arguments.no_compression else zipfile.ZIP_DEFLATED
    print(write_wheel(program, arguments.folder.resolve(), compression))


if __name__ == "__main__":
    main()
