"""The real studies and reference values that lie beside the checkout, for tests and benchmarks alike."""

import fcntl
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path

SHARED = Path(os.environ.get("SHARED_DATA", Path(__file__).resolve().parents[2] / "shared"))
DATA = SHARED / "data"
ABSENT = f"the shared data is not at {DATA}"
CACHE = Path(tempfile.gettempdir()) / f"breastrisk-real-studies-{os.getuid()}"


def real_mammograms() -> Path:
    """A folder with one folder for each real mammogram. Do not change it."""
    script = SHARED / "tools" / "mammograms.py"
    return _cached("mammograms", lambda folder: subprocess.run([sys.executable, script, folder], check=True))


def real_mris() -> Path:
    """A folder with one folder for each real MRI, named as its archive. Do not change it."""

    def unpack(folder: Path) -> None:
        for path in DATA.glob("mri/*/*.tar.xz"):
            with tarfile.open(path) as archive:
                archive.extractall(folder / path.name.removesuffix(".tar.xz"), filter="data")

    return _cached("mris", unpack)


def _cached(name: str, write: Callable[[Path], object]) -> Path:
    folder = CACHE / name
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.is_dir():
            draft = Path(tempfile.mkdtemp(dir=CACHE))
            write(draft)
            draft.rename(folder)
    return folder
