"""CPU time and memory for decoding, masking and density of an uncompressed four-view study."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import torch

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import shared_data
from benchmarks.timing import Row
from engine.mammography.measure import measure_mammogram
from engine.mammography.texture.card import Geometry
from engine.mammography.texture.network import ResNet18
from engine.options import Options
from engine.study import read_studies
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

ROOT = Path(__file__).resolve().parents[1]
MEMORY_LIMIT_MB = 600
# The peak that getrusage reports would include this process's, which has loaded torch.
_PEAK_ALONE = """
import sys
from benchmarks.memory import peak_memory_mb
from engine.mammography.measure import Options, measure_mammogram
from engine.study import read_studies
for study in read_studies(sys.argv[1:]):
    measure_mammogram(study, Options())
print(round(peak_memory_mb()))
"""


def rows() -> list[Row]:
    network, view = ResNet18().eval(), torch.rand(1, 3, *Geometry().shape)
    with tempfile.TemporaryDirectory() as scratch, torch.inference_mode():
        if shared_data.DATA.is_dir():
            everything, what = shared_data.real_mammograms(), "the slowest real mammogram"
        else:
            everything, what = Path(scratch), "a phantom mammogram"
            write(mammogram(0, look="crisp", spacing_mm=0.1), everything / "phantom")
        works = [partial(network, view), *(partial(_measure, folder) for folder in everything.iterdir())]
        turns = [[_cpu_seconds(work) for work in works] for _ in range(3)]
        peak_mb = int(subprocess.check_output([sys.executable, "-c", _PEAK_ALONE, everything], cwd=ROOT))
    print(f"Density takes at most {peak_mb} MB in a process of its own.", file=sys.stderr)
    if peak_mb >= MEMORY_LIMIT_MB:
        raise AssertionError(f"Density takes {peak_mb} MB, and the limit is {MEMORY_LIMIT_MB}.")
    pass_s, *studies_s = map(median, zip(*turns, strict=True))
    return [
        Row(
            work=f"decoding, masking and density of {what} (CPU time)",
            baseline="two plain ResNet18 passes over one view",
            ours_s=max(studies_s),
            baseline_s=2 * pass_s,
            target=1,
        )
    ]


def _measure(folder: Path) -> None:
    measure_mammogram(read_studies([folder])[0], Options())


def _cpu_seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


if __name__ == "__main__":
    print(*rows(), sep="\n")
