"""How much memory a process takes, on Linux. Needs only the standard library."""

import os
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path


def memory_mb(pid: int | str = "self", field: str = "VmRSS") -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024 / 1e6


def peak_memory_mb(pid: int | str = "self") -> float:
    return memory_mb(pid, "VmHWM")


@dataclass(frozen=True)
class Cost:
    output: bytes
    wall_s: float
    cpu_s: float
    peak_mb: float  # of its largest process, and never less than the caller held


def cost_of(command: Sequence[object]) -> Cost:
    """Run a command to its end."""
    start = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    cpu_s = usage.ru_utime + usage.ru_stime
    return Cost(output, time.perf_counter() - start, cpu_s, usage.ru_maxrss * 1024 / 1e6)
