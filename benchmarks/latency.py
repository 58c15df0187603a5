"""What the node adds to an assessment, and how quickly `status` starts. Needs Orthanc, DCMTK and root."""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import pydicom

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import shared_data
from benchmarks.commands import start_row
from benchmarks.timing import Row
from engine.pipeline import Assessor
from engine.study import read_studies, walk
from node.ledger import State
from tests.node.senders import copy_of
from tests.system.programs import Network, Orthanc, Serve, storescu
from training.phantoms import mammography, mri
from training.phantoms.identity import write

QUIET_S = 2
ROUNDS = 3


def _studies() -> dict[str, list]:
    if not shared_data.DATA.is_dir():
        return {"a phantom mammogram": mammography.mammogram(1, spacing_mm=0.2), "a phantom MRI": mri.exam(1)}
    folders = {
        "a real mammogram": shared_data.real_mammograms() / "rsna-10008",
        "a real MRI": shared_data.real_mris() / "ucsf-br-06",
    }
    return {name: list(map(pydicom.dcmread, walk([folder]))) for name, folder in folders.items()}


def _latency(name: str, images: list, node: Serve, folder: Path) -> Row:
    through_s, alone_s, assessor = [], [], Assessor()
    for turn in range(ROUNDS + 1):  # the first warms both up
        files = write(copy_of(images, name, turn), folder / f"{name} {turn}")
        count = len(node.studies()) + 1
        storescu(node.port, files[0].parent)
        study = node.wait_until_done(count)[0]
        assert study.state == State.ASSESSED, study.reason
        through_s.append(study.finished_at - study.received_at - QUIET_S)
        start = time.perf_counter()
        assessor.assess(read_studies(files)[0], out=folder / "alone")
        alone_s.append(time.perf_counter() - start)
    return Row(
        work=f"last image to results in the PACS, less the quiet period: {name}",
        baseline="the assessment alone, plus 1 s",
        ours_s=statistics.median(through_s[1:]),
        baseline_s=statistics.median(alone_s[1:]) + 1,
        target=1,
    )


def rows() -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch, Network():
        folder = Path(scratch)
        with (
            Orthanc(folder / "pacs") as pacs,
            Serve(folder / "node", "--send-to", pacs.address, quiet_s=QUIET_S) as node,
        ):
            return [
                *(_latency(name, images, node, folder) for name, images in _studies().items()),
                start_row("status", "--config", node.config),
            ]


if __name__ == "__main__":
    print(*rows(), sep="\n")
