import pandas as pd
import pytest
from typer.testing import CliRunner

from engine.study import read_studies
from engine.triage import modality_of
from node.commands.app import app


@pytest.mark.parametrize(("exam", "modality"), [("mammogram", "MG"), ("mri", "MR")])
def test_one_study_is_written_and_marked_as_a_phantom(tmp_path, exam, modality):
    assert CliRunner().invoke(app, ["phantoms", exam, "--out", str(tmp_path)]).exit_code == 0
    [study] = read_studies([tmp_path])
    assert (modality_of(study), study.is_phantom) == (modality, True)


def test_a_cohort_has_a_study_for_each_row_of_its_table(tmp_path):
    CliRunner().invoke(app, ["phantoms", "mammogram", "--women", "5", "--out", str(tmp_path)])
    [table] = tmp_path.glob("*.csv")
    patients = {study.patient.id for study in read_studies([tmp_path])}
    assert patients == set(pd.read_csv(table, dtype=str).patient_id)
    assert len(patients) == 5
