import pandas as pd
import pytest
from pydicom import Dataset, uid

from training.archive import match_studies, studies_with


@pytest.fixture
def studies(tmp_path):
    images = [
        ("1.1", "007", "0A"),
        ("1.1", "007", "0A"),
        ("1.2", "8", "B"),
        ("1.3", "9", "B"),
        ("1.4", "9", ""),
    ]
    for number, identifiers in enumerate(images):
        image = Dataset()
        image.StudyInstanceUID, image.PatientID, image.AccessionNumber = identifiers
        image.SOPClassUID, image.SOPInstanceUID = uid.SecondaryCaptureImageStorage, f"2.{number}"
        image.StudyDate = f"2015030{number + 1}"
        image.save_as(tmp_path / f"{number}.dcm", implicit_vr=True, enforce_file_format=True)
    (tmp_path / "notes.txt").write_text("not DICOM")
    (tmp_path / "cut.dcm").write_bytes((tmp_path / "0.dcm").read_bytes()[:141])
    return studies_with(tmp_path)


def matched(studies, *rows):
    matches = match_studies(pd.DataFrame(rows), studies)
    return [study.uid if study else reason for study, reason in matches.itertuples(index=False)]


def test_a_study_is_read_back_from_its_paths(studies):
    assert [len(study.read().instances) for study in studies] == [2, 1, 1, 1]


def test_a_study_needs_a_wanted_header_and_is_identified_by_it(studies, tmp_path):
    (study,) = studies_with(tmp_path, lambda header: header.SOPInstanceUID == "2.1")
    assert (study.date.day, study.paths) == (2, studies[0].paths)


def test_rows_are_matched_by_uid_accession_or_woman_and_date(studies):
    assert matched(
        studies,
        {"patient_id": "7", "accession_number": "A"},
        {"patient_id": "8", "study_uid": "1.2"},
        {"patient_id": "9", "accession_number": "B"},
        {"patient_id": "9", "exam_date": pd.Timestamp("2015-03-05")},
        {"patient_id": "8", "study_uid": "1.1"},
        {"patient_id": "8", "accession_number": "C"},
    ) == ["1.1", "1.2", "1.3", "1.4", "the study is another patient's", "no study in the folder"]


def test_a_table_may_use_pseudonyms(studies):
    assert matched(
        studies, {"patient_id": "x", "accession_number": "0A"}, {"patient_id": "y", "accession_number": "B"}
    ) == ["1.1", "several studies in the folder fit"]
