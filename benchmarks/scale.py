"""The node with ten times the backlog, and with a million studies in its ledger."""

import itertools
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.memory import peak_memory_mb
from benchmarks.timing import Row, alternate, tenfold_row
from node.ledger import Ledger, State
from tests.node.rig import mammogram
from tests.node.senders import give
from tests.node.test_ledger import fill
from tests.system.programs import NO_WORKER, ONE_WORKER, Serve, breastrisk, free_port, wait_for

BACKLOG = 30
LEDGERS = {"thousand": 1000, "million": 1_000_000}


def _drain(folder: Path, studies: int) -> float:
    """From the start of a node that finds these studies waiting, until the last is assessed."""
    with Serve(folder, config=NO_WORKER, quiet_s=3600) as node:
        for number in range(studies):
            give(node, mammogram(number))
    start = time.perf_counter()
    with Serve(folder, config=ONE_WORKER) as node, Ledger(node.data) as ledger:
        wait_for(lambda: ledger.counts()[State.ASSESSED] == studies)
        print(f"A backlog of {studies}: {peak_memory_mb(node.process.pid):.0f} MB for dispatch")
    return time.perf_counter() - start


def _backlog_row(folder: Path) -> Row:
    few_s, many_s = (_drain(folder / str(studies), studies) for studies in (BACKLOG, 10 * BACKLOG))
    return tenfold_row(f"working off a backlog of {10 * BACKLOG} small mammograms", BACKLOG, few_s, many_s)


def _everyday_work(stack: ExitStack, folder: Path, studies: int) -> dict[str, Callable[[], object]]:
    port, numbers = free_port(), itertools.count()
    node = Serve(folder, config=f"{NO_WORKER}[console]\nport = {port}", quiet_s=3600, console=True)
    with Ledger(node.data, create=True) as ledger:
        fill(ledger, studies)
    stack.enter_context(node)
    status, browser = (
        breastrisk("status", "--config", node.config),
        urllib.request.build_opener(urllib.request.ProxyHandler({})),
    )
    wait_for(lambda: "console started" in node.log)
    return {
        "receiving a small mammogram": lambda: give(node, mammogram(next(numbers))),
        "`status`": partial(subprocess.run, status, check=True, capture_output=True),
        "the console's list and a search": lambda: [
            browser.open(f"http://127.0.0.1:{port}/{query}").read() for query in ("", "?search=A7")
        ],
    }


def _ledger_rows(folder: Path) -> list[Row]:
    with ExitStack() as stack:
        nodes = {name: _everyday_work(stack, folder / name, studies) for name, studies in LEDGERS.items()}
        times = {
            work: alternate({name: node[work] for name, node in nodes.items()}, rounds=15)
            for work in nodes["million"]
        }
    return [
        Row(
            work=f"{work}, with a million studies in the ledger",
            baseline="with a thousand",
            ours_s=seconds["million"],
            baseline_s=seconds["thousand"],
            target=0.9,  # level, give or take the noise
        )
        for work, seconds in times.items()
    ]


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        return [_backlog_row(Path(scratch)), *_ledger_rows(Path(scratch))]


if __name__ == "__main__":
    print(*rows(), sep="\n")
