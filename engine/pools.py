"""Work spread over processes, each on its own share of the cores."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

from engine.errors import InputError


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


@contextmanager
def process_pool(
    processes: int, advice: str, start: Callable[[], object] | None = None
) -> Iterator[ProcessPoolExecutor]:
    """Each process first calls `start`. `advice` says what to do if one runs out of memory."""
    threads = max(1, usable_cores() // processes)
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _enter, (threads, start)) as pool:
        try:
            yield pool
        except BrokenProcessPool:
            raise InputError(f"A process was killed, perhaps for memory. {advice}") from None


def _enter(threads: int, start: Callable[[], object] | None) -> None:
    # Idle threads spin, which makes work several times slower when there are more of them than cores.
    threadpool_limits(threads)  # for the libraries that are loaded; later ones read the variables
    os.environ["OMP_NUM_THREADS"] = os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(threads)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    if start:
        start()


def _end_with_parent() -> None:
    """The processes of a killed pool would wait for ever."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)
