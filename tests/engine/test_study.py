import pytest
from pydicom import Dataset

from engine.errors import InputError
from engine.study import Patient, index_studies, read_studies
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram


@pytest.mark.parametrize(
    ("born", "stated", "age_years"),
    [
        ("19700601", "", 54),
        ("19700602", "", 53),
        ("1970.06.01", "", 54),
        ("", "054Y", 54),
        ("", "54", 54),
        ("", "648M", 54),
        ("19000101", "054Y", 54),
        ("19800101", "054Y", None),
        ("00000000", "000Y", None),
        ("20300101", "", None),
        ("", "", None),
    ],
)
@pytest.mark.filterwarnings("ignore:Invalid value")
def test_age_comes_from_either_attribute_unless_they_disagree(born, stated, age_years):
    header = Dataset()
    header.StudyDate, header.PatientBirthDate, header.PatientAge = "20240601", born, stated
    assert Patient.of(header).age_years == age_years


def test_files_are_grouped_by_study_and_a_copy_counts_once(tmp_path):
    write([*mammogram(1), *mammogram(2)], tmp_path / "mixed")
    write(mammogram(1), tmp_path / "copies")
    (tmp_path / "notes.txt").write_text("not DICOM")
    assert [len(study.instances) for study in read_studies([tmp_path])] == [4, 4]


def test_a_file_cut_off_in_its_header_is_named(tmp_path):
    [path] = write(mammogram(1)[:1], tmp_path)
    path.write_bytes(path.read_bytes()[:500])
    assert index_studies([tmp_path]).damaged == [path]


def test_a_path_that_does_not_exist_is_an_error(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        index_studies([tmp_path / "typo"])
