import subprocess
from collections import Counter

import pydicom
import pytest

from engine.bundle import Bundle, Standing
from engine.terms import RESEARCH_MARK
from tests.system.programs import breastrisk


@pytest.mark.slow
def test_the_demo_trains_both_bundles_and_its_pacs_gets_marked_results(tmp_path):
    done = subprocess.run(breastrisk("demo", "--out", tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert all(part in done.stdout for part in ("Texture score", "Region 1", "One-year score", "storescu"))
    texture, mri = (Bundle.open(tmp_path / "models" / kind).card for kind in ("texture", "mri"))
    assert texture.standing is mri.standing is Standing.DEMO
    assert texture.evaluations[-1].auc >= 0.8
    results = [pydicom.dcmread(path) for path in (tmp_path / "pacs").iterdir()]
    kinds = Counter(kind for _, kind in {(result.StudyInstanceUID, result.Modality) for result in results})
    assert kinds == {"SR": 2, "SEG": 2, "OT": 2}
    assert all(RESEARCH_MARK in result.SeriesDescription for result in results)


def test_a_folder_that_cannot_be_made_is_an_error_before_any_training(tmp_path):
    (tmp_path / "file").touch()
    done = subprocess.run(breastrisk("demo", "--out", tmp_path / "file"), capture_output=True, text=True)
    assert done.returncode == 2
    assert done.stderr.startswith("Error: [Errno 20] Not a directory")
