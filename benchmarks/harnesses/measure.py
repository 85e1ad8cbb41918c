"""Wall time, CPU time and peak memory of a command with all the processes that it starts."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Measured:
    wall: float
    cpu: float
    megabytes: float


def tree_bytes(pid: int) -> int:
    """The resident memory of a process and its descendants now; 0 without /proc.

    A fork shows its parent's memory as its own, so of the processes with one command line only the largest counts.
    """
    largest: dict[bytes, int] = {}
    waiting = [Path(f"/proc/{pid}")]
    while waiting:
        process = waiting.pop()
        with suppress(OSError):
            command = (process / "cmdline").read_bytes()
            resident = int((process / "statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
            largest[command] = max(largest.get(command, 0), resident)
            for children in process.glob("task/*/children"):
                waiting += [Path("/proc", child) for child in children.read_text().split()]
    return sum(largest.values())


def measure(command: Sequence[object], folder: Path, environment: Mapping[str, str]) -> Measured:
    """The peak is the larger of the kernel's figure for the largest process and the tree's sum, read every 0.2 s."""
    sums, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.2):
            sums.append(tree_bytes(process.pid))

    with (folder / "output.txt").open("w+") as output:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=environment, stdout=output, stderr=output, stdin=subprocess.DEVNULL
        )
        threading.Thread(target=watch, daemon=True).start()
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        done.set()
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command[:2]} exited with {process.returncode}:\n{output.read()[-4000:]}")
    largest = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Measured(wall, usage.ru_utime + usage.ru_stime, max(largest, *sums) / 1e6)
