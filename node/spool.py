"""The folder that the node shares with its workers. No name in it comes from a DICOM file."""

import errno
import hashlib
import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from engine.files import sync, write_durably

HEARTBEAT_S = 0.5
_PRESENT_FOR_S = 10


@dataclass(frozen=True, kw_only=True)
class Worker:
    """What a worker says of itself."""

    name: str  # host and process
    queues: list[str]
    device: str
    busy: bool


class Spool:
    def __init__(self, data: Path) -> None:
        self.root = data / "spool"
        self.incoming = self.root / "incoming"  # transfers that are open
        self.studies = self.root / "studies"
        self.models = self.root / "models"
        self.heartbeats = self.root / "workers"
        self.broker = self.root / "broker"  # the embedded one's messages
        self.staging = self.broker / "staging"  # where they are written
        self.taken = self.broker / "taken"  # where they are read

    def create(self) -> Spool:
        self.root.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folders = (self.root, self.incoming, self.studies, self.models, self.heartbeats)
        for folder in (*folders, self.broker, self.staging, self.taken):
            folder.mkdir(mode=0o700, exist_ok=True)
        if not (self.root / "name").exists():
            write_durably(self.root / "name", secrets.token_hex(6).encode())
        sync(self.root.parent)
        return self

    @property
    def name(self) -> str:
        """Tells this node's jobs from another's on a shared broker."""
        try:
            return (self.root / "name").read_text()
        except OSError as error:
            raise InputError(
                f"{self.root} is not a node's spool. Start `serve` first, and give a worker the same folder."
            ) from error

    def study(self, uid: str) -> Path:
        return self.studies / hashlib.sha256(uid.encode()).hexdigest()[:32]

    def relative(self, path: Path) -> str:
        """A name that holds on every host, wherever it mounts the spool."""
        return str(path.relative_to(self.root))

    @property
    def free_bytes(self) -> int:
        disk = os.statvfs(self.incoming)
        return disk.f_bavail * disk.f_frsize

    def workers(self) -> list[Worker]:
        """Those that have been heard from lately."""
        found = []
        for path in sorted(self.heartbeats.glob("*.json")):
            with suppress(FileNotFoundError):
                if time.time() - path.stat().st_mtime < _PRESENT_FOR_S:
                    found.append(Worker(**json.loads(path.read_bytes())))
        return found


def is_disk_full(error: Exception) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
