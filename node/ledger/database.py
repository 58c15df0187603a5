"""The connection to the ledger's file. Threads share one; each process opens its own."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

from engine.errors import InputError
from node.ledger.schema import STEPS


class Database:
    def __init__(self, data: Path, *, create: bool = False) -> None:
        """Only `create` makes a ledger, or upgrades one."""
        self.path = data / "ledger" / "ledger.sqlite"
        self._lock = threading.RLock()
        try:
            if create:
                self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            elif not self.path.is_file():
                raise InputError(f"No node has run in {data}. Name its folder with --data or --config.")
            self._connect(create)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"The ledger {self.path} cannot be opened: {error}") from error

    def _connect(self, upgrade: bool) -> None:
        self._connection = sqlite3.connect(
            self.path, timeout=60, isolation_level=None, check_same_thread=False
        )
        self._connection.row_factory = sqlite3.Row
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "foreign_keys = ON", "secure_delete = ON"):
            self.execute(f"PRAGMA {pragma}")
        version = self.execute("PRAGMA user_version")[0][0]
        if version > len(STEPS):
            raise InputError(f"The ledger {self.path} was written by a newer version. Upgrade this one.")
        if version < len(STEPS) and not upgrade:
            raise InputError(f"The ledger {self.path} is from an older version. `serve` upgrades it.")
        for number, step in enumerate(STEPS[version:], start=version + 1):
            self._connection.executescript(f"BEGIN; {step}; PRAGMA user_version = {number}; COMMIT;")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._connection.close()

    def execute(self, sql: str, *values: Any) -> list[sqlite3.Row]:
        with self._lock:
            return self._connection.execute(sql, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing, and on disk when it ends."""
        with self._lock, self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield

    def note(self, study: int | None, event: str, detail: str = "") -> None:
        """Add to a study's timeline, or to the node's own. `detail` never names a patient."""
        self.execute("INSERT INTO events VALUES (NULL, ?, ?, ?, ?)", study, time.time(), event, detail)
