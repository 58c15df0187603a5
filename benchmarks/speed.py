"""Measures every row of docs/performance.md beside its baseline, and writes the tables there.

Run it on a quiet machine. Each table comes from the benchmark that its marker names, in a process of its own.
"""

import argparse
import importlib
import multiprocessing
import os
import platform
import re
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.timing import HEADER

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
HARDWARE = "hardware"


def table_of(benchmark: str) -> str:
    rows = importlib.import_module(f"benchmarks.{benchmark}").rows()
    return "\n".join([HEADER, *map(str, rows)]) if rows else "Not measured."


def hardware() -> str:
    info = dict(re.findall(r"^(.+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    features = [name for name in ("avx2", "avx512f", "avx512_bf16") if name in info.get("flags", "").split()]
    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {info.get('model name', platform.machine())} "
        f"({', '.join(features)}), {memory_gib:.0f} GiB; "
        f"Python {platform.python_version()}, torch {version('torch')}."
    )


def write_block(name: str, text: str) -> None:
    block = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    PAGE.write_text(block.sub(lambda found: f"{found[1]}\n{text}\n\n{found[2]}", PAGE.read_text()))
    print(text, end="\n\n", flush=True)


def main() -> None:
    known = [
        name for name in re.findall(r"<!-- (\w+) -->", PAGE.read_text()) if name not in ("end", HARDWARE)
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=known, default=known)
    chosen = parser.parse_args().only
    write_block(HARDWARE, hardware())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        for benchmark in chosen:
            write_block(benchmark, pool.submit(table_of, benchmark).result())


if __name__ == "__main__":
    main()
