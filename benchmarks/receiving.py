"""Receiving durably, beside Orthanc: the wall time of storescu. Needs Orthanc, DCMTK and root.

Orthanc syncs each file and its index by default. Without TCP_NODELAY=1 in its environment, which is how
Debian installs it, it waits about 40 ms for each object.
"""

import sys
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks.memory import peak_memory_mb
from benchmarks.timing import Row, alternate
from tests.node.senders import copy_of
from tests.system.programs import NO_WORKER, Network, Orthanc, Serve, storescu
from training.phantoms import mammography, mri
from training.phantoms.identity import write

ROUNDS = 5
MAMMOGRAM_SHAPE, SLICE_SHAPE, SLICES = (4096, 3328), (512, 512), 1000


def _enlarged(images: list, shape: tuple[int, int]) -> list:
    pixels = np.random.default_rng(0).integers(0, 4096, shape, np.uint16).tobytes()
    for image in images:
        image.Rows, image.Columns, image.PixelData = *shape, pixels
    return images


def _times(images: list, ports: dict[str, int], rounds: int) -> dict[str, float]:
    """Every round is a study that neither has seen, since Orthanc skips an object that it already has."""
    seconds: dict[str, list[float]] = {name: [] for name in ports}
    for turn in range(rounds):
        with tempfile.TemporaryDirectory(dir="/dev/shm") as files:  # so that only the receivers use the disk
            write(copy_of(images, len(images), turn), Path(files))
            senders = {name: partial(storescu, port, files) for name, port in ports.items()}
            for name, taken_s in alternate(senders, rounds=1).items():
                seconds[name].append(taken_s)
    return {name: float(np.median(times)) for name, times in seconds.items()}


def rows() -> list[Row]:
    views = _enlarged(mammography.mammogram(1), MAMMOGRAM_SHAPE)
    slices = _enlarged(mri.exam(1)[:1], SLICE_SHAPE) * SLICES
    with tempfile.TemporaryDirectory() as scratch, Network(), ExitStack() as stack:
        folder = Path(scratch)
        node = stack.enter_context(Serve(folder / "node", config=NO_WORKER, quiet_s=3600))
        tuned = stack.enter_context(Orthanc(folder / "tuned"))
        plain = stack.enter_context(Orthanc(folder / "plain", nodelay=False))
        ports = {"ours": node.port, "tuned": tuned.port}
        _times(views[:1], ports, rounds=1)  # the listener has started after this
        large, many = _times(views, ports, ROUNDS), _times(slices, ports, 3)
        as_installed_s = _times(slices, {"plain": plain.port}, rounds=1)["plain"]
        peak_mb = peak_memory_mb(node.process_of("listener"))
    print(f"The listener's peak memory was {peak_mb:.0f} MB.", file=sys.stderr)
    mammogram, exam = "receiving a 109 MB mammogram, durably", f"receiving a {SLICES:,}-slice MRI, durably"
    nodelay = "Orthanc with TCP_NODELAY=1"
    return [
        Row(work=mammogram, baseline=nodelay, ours_s=large["ours"], baseline_s=large["tuned"], target=2),
        Row(
            work=exam,
            baseline="Orthanc as installed",
            ours_s=many["ours"],
            baseline_s=as_installed_s,
            target=5,
        ),
        Row(work=exam, baseline=nodelay, ours_s=many["ours"], baseline_s=many["tuned"], target=1),
    ]


if __name__ == "__main__":
    print(*rows(), sep="\n")
