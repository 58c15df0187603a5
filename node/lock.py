"""One node to a data folder. The lock goes with its process, however that ends."""

import fcntl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from engine.errors import InputError


@contextmanager
def locked(data: Path) -> Iterator[None]:
    try:
        data.mkdir(parents=True, exist_ok=True)
        if not any(data.iterdir()):  # a folder that holds other things is not ours to close
            with suppress(PermissionError):
                data.chmod(0o700)
        lock = (data / "lock").open("a")
    except OSError as error:
        raise InputError(f"The data folder {data} cannot be used: {error.strerror}.") from error
    with lock:
        if not _take(lock, fcntl.LOCK_EX):
            time.sleep(0.5)  # it may be only `is_running`, looking
            if not _take(lock, fcntl.LOCK_EX):
                raise InputError(f"Another node is running in {data}. Give this one its own --data.")
        yield


def is_running(data: Path) -> bool:
    with suppress(FileNotFoundError), (data / "lock").open() as lock:
        return not _take(lock, fcntl.LOCK_SH)
    return False


def _take(lock: IO[str], kind: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(lock, kind | fcntl.LOCK_NB)
        return True
    return False
