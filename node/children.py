"""The node's other processes. Each is started again if it dies, and ends however the node ends."""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pkgutil import resolve_name
from typing import Self

from node.logs import log

_RESTART_PAUSE_S = 1
_GRACE_S = 2


class Child:
    """Calls `function`, named as module:function, in a process of its own with these `variables` set."""

    def __init__(
        self, name: str, function: str, *arguments: object, descriptors: Sequence[int] = (), **variables: str
    ) -> None:
        self.name = name
        self.up_since: float | None = None  # None while it is down or still importing
        self._command = [sys.executable, "-P", "-m", "node.children", function]
        self._arguments = pickle.dumps(arguments)
        self._descriptors = descriptors
        self._environment = os.environ | {"PYTHONWARNINGS": "ignore"} | variables
        self._stop = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name=name, daemon=True)

    def __enter__(self) -> Self:
        # Nothing is written to the lifeline: the child watches for this end of it to close.
        self._lifeline, self._our_end = os.pipe()
        self._keeper.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        os.close(self._our_end)
        self._keeper.join()
        os.close(self._lifeline)

    def _keep(self) -> None:
        while not self._stop.is_set():
            status = self._run()
            self.up_since = None
            if not self._stop.is_set():
                log.error("process ended", process=self.name, status=status)
                self._stop.wait(_RESTART_PAUSE_S)

    def _run(self) -> int:
        with subprocess.Popen(
            [*self._command, str(self._lifeline)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=(self._lifeline, *self._descriptors),
            start_new_session=True,  # so that Ctrl-C reaches only the node, which stops things in order
            umask=0o077,
            env=self._environment,
        ) as process:
            assert process.stdin is not None
            assert process.stdout is not None
            with suppress(BrokenPipeError):
                process.stdin.write(self._arguments)
            if process.stdout.readline():
                self.up_since = time.time()
            status = process.wait()
        _end_group(process.pid)
        return status


def _end_group(group: int) -> None:
    """A process inside a long library call cannot act on SIGTERM."""
    deadline = time.monotonic() + _GRACE_S
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGTERM)
        while time.monotonic() < deadline:
            time.sleep(0.02)
            os.killpg(group, 0)
        os.killpg(group, signal.SIGKILL)


def _end_with_the_node(lifeline: int) -> None:
    os.read(lifeline, 1)
    # Celery's semaphore tracker ignores this signal, and stays just long enough to clean up.
    os.killpg(0, signal.SIGTERM)
    os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_end_with_the_node, args=(int(sys.argv[2]),), daemon=True).start()
    function, arguments = resolve_name(sys.argv[1]), pickle.load(sys.stdin.buffer)
    print("up", flush=True)
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    function(*arguments)
