import shutil

import pandas as pd
import pydicom
import pytest

from engine.errors import InputError
from engine.terms import Side
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram
from training.texture.cache import CORRUPTED, VIEWS_OF, ViewCache
from training.texture.figures import flow
from training.texture.intake import Source, take_in

LEFT, RIGHT = VIEWS_OF[Side.LEFT], VIEWS_OF[Side.RIGHT]
CANCER = {"diagnosis_date": "2018-01-01", "diagnosis_side": "left"}


def write_source(folder, changes, looks=("soft",)):
    """Woman n is on line n + 2, and her files are in the folder n."""
    rows = []
    for number, change in enumerate(changes):
        for look in looks:
            views = mammogram(number, look=look)
            write(views, folder / str(number))
        row = {"patient_id": f"w{number}", "study_uid": views[0].StudyInstanceUID, "age": 55}
        row |= {"exam_date": "2015-01-01", "follow_up_end": "2020-01-01"} | dict.fromkeys(CANCER, "")
        rows.append(row | change)
    pd.DataFrame(rows).to_csv(folder / "cohort.csv", index=False)
    return Source(folder / "cohort.csv", folder)


@pytest.fixture
def intake_of(tmp_path, recipe):
    cache = ViewCache(tmp_path / "views", recipe.geometry)
    return lambda *sources, skip=False: take_in(sources, recipe, cache, 1, skip)


def test_each_exclusion_is_applied_and_counted(tmp_path, intake_of):
    fates = [
        ({}, LEFT | RIGHT),
        (CANCER | {"clips": "left"}, RIGHT),
        ({"clips": "right"}, LEFT),
        (CANCER | {"clips": "right"}, "clips in both breasts or the cancer-free one, or side not given"),
        ({"clips": "both"}, "clips in both breasts or the cancer-free one, or side not given"),
        (CANCER | {"diagnosis_side": "both"}, "cancer in both breasts, or side not given"),
        ({}, CORRUPTED),
        ({}, "no study in the folder"),
        ({"artefacts": "yes"}, "visible artefacts"),
        ({"earlier_cancer": "yes"}, "earlier breast cancer"),
        ({"follow_up_end": "2016-12-01"}, "followed for under 2 years"),
        ({"age": "old"}, "bad row"),
    ]
    source = write_source(tmp_path / "a", [change for change, _ in fates])
    cut = next((source.dicom / "6").iterdir())
    cut.write_bytes(cut.read_bytes()[:-5000])
    shutil.rmtree(source.dicom / "7")

    rows = intake_of(source, skip=True).rows
    by_line = rows.sort_values("line")
    assert list(by_line["exclusion"].fillna(by_line["usable_views"])) == [fate for _, fate in fates]
    steps = flow(rows)
    assert [step.lines[0].split()[0] for step in steps] == ["12", "6", "3"]
    assert [sum(step.left_out.values()) for step in steps] == [0, 6, 3]


def test_every_bad_row_is_reported_before_any_image_is_read(tmp_path, intake_of, capsys):
    source = write_source(tmp_path / "a", [{"age": "old"}, {}, {"exam_date": "soon"}])
    with pytest.raises(InputError, match="Bad rows: 2"):
        intake_of(source)
    report = capsys.readouterr().err
    assert "line 2: age" in report
    assert "line 4: exam_date" in report
    assert "no column earlier_cancer or artefacts or clips" in report
    assert not (tmp_path / "views").exists()


def test_a_table_without_the_cancers_sides_is_refused_before_any_image_is_read(tmp_path, intake_of):
    source = write_source(tmp_path / "a", [CANCER])
    pd.read_csv(source.table).drop(columns="diagnosis_side").to_csv(source.table, index=False)
    with pytest.raises(InputError, match="no column diagnosis_side"):
        intake_of(source)


def test_a_woman_is_taken_once_across_her_exams_and_across_cohorts(tmp_path, intake_of):
    first = write_source(tmp_path / "a", [{}, {"patient_id": "w0", "exam_date": "2013-01-01"}, {}])
    second = write_source(tmp_path / "b", [{"artefacts": "yes"}, {"artefacts": "yes"}, {"patient_id": "x"}])
    women = intake_of(first, second).women
    assert len(women) == women["dicom_patient_id"].nunique() == 2


def test_an_anonymisers_placeholder_does_not_make_all_women_one(tmp_path, intake_of):
    source = write_source(tmp_path / "a", [{}] * 5)
    for path in source.dicom.rglob("*.dcm"):
        image = pydicom.dcmread(path)
        image.PatientID = "ANONYMOUS"
        image.save_as(path)
    assert len(intake_of(source).women) == 5


def test_raw_views_are_trained_on_and_their_processed_copies_get_statistics_too(tmp_path, intake_of):
    intake = intake_of(write_source(tmp_path / "a", [{}], looks=["raw", "soft"]))
    (device,) = intake.women["device"]
    assert device.endswith("(raw)")
    assert intake.statistics.training.mean == pytest.approx(intake.statistics.devices[device].mean)
    assert len(intake.statistics.devices) == 2


def test_a_folder_without_the_tables_studies_is_an_error_that_says_so(tmp_path, intake_of):
    source = write_source(tmp_path / "a", [{"study_uid": "1.2.3"}])
    with pytest.raises(InputError, match=r"no study in the folder \(1\)"):
        intake_of(source)
