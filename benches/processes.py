"""Starts Concord's servers, and the members of a cluster."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import Bench


@dataclass(frozen=True)
class Cluster:
    # What a coordinator needs to use it.
    flags: list[str]
    scheduler: subprocess.Popen[str]
    executors: list[subprocess.Popen[str]]

    def cpu_seconds(self) -> float:
        """What its members have used so far."""
        stats = (Path(f"/proc/{each.pid}/stat") for each in [self.scheduler, *self.executors])
        fields = (stat.read_text().rpartition(")")[2].split() for stat in stats)
        return sum(int(field[11]) + int(field[12]) for field in fields) / os.sysconf("SC_CLK_TCK")


@contextmanager
def cluster(bench: Bench, cores: Sequence[int], *flags: str) -> Iterator[Cluster]:
    """A scheduler, and an executor with these flags on each of the cores."""
    address = f"127.0.0.1:{free_port()}"
    words = ["executor", f"--cluster={address}", "--listen=127.0.0.1:0", "--task-port=0", *flags]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as members:
        scheduler, _ = members.enter_context(
            member(bench, folder, ["scheduler", f"--listen={address}"], "listening")
        )
        executors = [
            members.enter_context(member(bench, folder, words, "joined the cluster", core))[0]
            for core in cores
        ]
        secret = Path(folder, "concord", "cluster.secret")
        yield Cluster(
            [f"--cluster={address}", f"--cluster-secret-file={secret}"], scheduler, executors
        )


@contextmanager
def member(
    bench: Bench, folder: str, words: list[str], ready: str, core: int | None = None
) -> Iterator[tuple[subprocess.Popen[str], dict[str, Any]]]:
    """Runs concord until its log has the message `ready`, and gives the process and that event.

    With `core`, the process runs on that core alone.
    """
    log = Path(folder, f"{words[0]}-{core}.log")
    pinning = [] if core is None else ["taskset", "--cpu-list", str(core)]
    command = [*pinning, str(bench.binary), *words, "--log-format=json"]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stderr=errors, text=True, env=in_folder(folder)) as process,
    ):
        try:
            while not (found := re.search(f'.*"message":"{ready}".*\n', log.read_text())):
                if process.poll() is not None:
                    raise SystemExit(f"concord {words[0]} did not start:\n{log.read_text()}")
                time.sleep(0.05)
            yield process, json.loads(found[0])
        finally:
            process.terminate()


def in_folder(folder: str) -> dict[str, str]:
    """An environment in which the cluster's secret is made in `folder`."""
    return os.environ | {"XDG_DATA_HOME": folder}


def peak_bytes(process: subprocess.Popen[str]) -> int:
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    assert peak
    return int(peak[1]) * 1024


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
