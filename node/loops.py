"""Work that goes on in the background for as long as the node runs."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from node.logs import describe, log

_PAUSE_AFTER_ERROR_S = 2
_PATIENCE_S = 5


@contextmanager
def repeating(name: str, step: Callable[[], object], pause_s: float) -> Iterator[None]:
    """Call `step` again and again in a thread: at once after a true answer, and otherwise after the pause."""
    stop = threading.Event()

    def run() -> None:
        while not stop.is_set():
            try:
                if not step():
                    stop.wait(pause_s)
            except Exception as error:
                if not stop.is_set():
                    log.error(f"{name} failed", error=describe(error))
                stop.wait(_PAUSE_AFTER_ERROR_S)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(_PATIENCE_S)  # any step may die halfway, so a slow one is not waited for
