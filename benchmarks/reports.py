"""Writing the SRs, SEGs and summary image, against the assessment without a model that comes before it.

Both are timed warm, as in a worker. The assessment runs from files to findings.
"""

import random
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import shared_data
from benchmarks.timing import Row, alternate
from engine.findings import Findings
from engine.options import Options
from engine.pipeline import Assessor
from engine.reports.edition import Edition
from engine.reports.results import write_results
from engine.study import read_studies
from engine.terms import Population
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram
from training.phantoms.mri import exam, field_of_view

OPTIONS = Options(device="cpu", population=Population.WHITE)


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        return [_row(what, folder, Path(scratch)) for what, folder in _inputs(Path(scratch))]


def _inputs(scratch: Path) -> Iterator[tuple[str, Path]]:
    if shared_data.DATA.is_dir():
        yield "the real mammograms", shared_data.real_mammograms()
        yield "the real MRIs", shared_data.real_mris()
    seed = random.randrange(1_000_000)
    phantoms = {
        "a small phantom mammogram (2 mm pixels)": lambda: mammogram(seed),
        "a large phantom mammogram (0.1 mm pixels)": lambda: mammogram(seed, spacing_mm=0.1),
        "a small phantom MRI (4 × 2 × 2 mm voxels)": lambda: exam(seed),
        "a large phantom MRI (1 × 0.8 × 0.8 mm voxels)": lambda: exam(
            seed, grid=field_of_view(spacing_mm=(1, 0.8, 0.8))
        ),
    }
    for what, images in phantoms.items():
        yield what, write(images(), Path(tempfile.mkdtemp(dir=scratch)))[0].parent


def _row(what: str, folder: Path, scratch: Path) -> Row:
    assessor = Assessor(options=OPTIONS)
    found: list[Findings] = []

    def assess() -> None:
        found[:] = map(assessor.examine, read_studies([folder]))

    def report() -> None:
        for findings in found:
            out = Path(tempfile.mkdtemp(dir=scratch))
            write_results(findings, out, Edition(seed=out.name, created=datetime.now()), OPTIONS.reports)

    seconds = alternate({"assess": assess, "report": report})  # the median leaves out the first, cold round
    if any(findings.refusal for findings in found):
        raise SystemExit(f"One of {what} was refused, so its results would be too quick to write.")
    return Row(
        work=f"writing SR, SEG and summary for {what}",
        baseline="the assessment without a model",
        ours_s=seconds["report"],
        baseline_s=seconds["assess"],
        target=2,
    )


if __name__ == "__main__":
    print(*rows(), sep="\n")
