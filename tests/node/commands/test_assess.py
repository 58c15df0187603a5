import json
import subprocess
import sys

from tests.system.programs import breastrisk
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

KEYS = {"study_uid", "modality", "status", "reason", "left_out", "files", "breasts", "texture_score"}
KEYS |= {"percent_density", "density_category", "relative_risk", "five_year_risk"}
BREAST_KEYS = {"percent_density", "texture_score", "one_year_score", "one_year_risk", "regions"}


def run(*arguments):
    return subprocess.run(breastrisk(*arguments), capture_output=True, text=True)


def test_a_folder_of_studies_gives_one_line_each_and_a_refusal_is_an_answer(tmp_path):
    for seed in range(3):
        write(mammogram(seed), tmp_path / str(seed))
    for path in (tmp_path / "0").iterdir():
        path.write_bytes(path.read_bytes()[:-1000])
    done = run("assess", tmp_path, "--json")
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert done.returncode == 0, done.stderr
    assert [line["status"] for line in lines] == ["not_assessed"] + ["assessed"] * 2
    assert all(line.keys() >= KEYS and line["breasts"]["left"].keys() >= BREAST_KEYS for line in lines)


def test_the_table_shows_density_and_a_faulty_clinical_row_is_reported_by_line(tmp_path):
    write(mammogram(1), tmp_path)
    (tmp_path / "clinical.csv").write_text("patient_id,clips\nother,[bold]perhaps\n")
    done = run("assess", tmp_path, "--clinical", tmp_path / "clinical.csv")
    assert "Density" in done.stdout
    assert "line 2: clips is '[bold]perhaps'" in done.stderr


def test_a_folder_with_no_study_is_an_error_without_a_traceback(tmp_path):
    done = run("assess", tmp_path)
    assert (done.returncode, done.stderr) == (2, "Error: No DICOM study was found.\n")


def test_help_loads_no_heavy_library():
    code = (
        "import sys, node.commands.app; print(*{'numpy', 'pydantic', 'pydicom', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == []
