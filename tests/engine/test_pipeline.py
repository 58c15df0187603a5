import json
import math
from dataclasses import FrozenInstanceError, replace
from types import SimpleNamespace

import pydicom
import pytest

import engine
from engine import pipeline
from engine.errors import Reason
from engine.models import Models, Scored
from engine.options import Options
from engine.study import read_studies
from engine.terms import Side
from training.phantoms import mri
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram


def changed(images, **attributes):
    for image in images:
        image.update(attributes)
    return images


@pytest.fixture
def assess(tmp_path):
    def assess(images, **arguments):
        write(images, tmp_path / "in")
        [assessment] = engine.assess(tmp_path / "in", out=tmp_path / "out", **arguments)
        return assessment

    return assess


def test_a_mammogram_gets_density_and_a_relative_risk_but_no_assumed_baseline(assess):
    found = assess(mammogram(1))
    assert found.status == "assessed"
    assert found.percent_density == pytest.approx(
        (found.breasts.left.percent_density + found.breasts.right.percent_density) / 2
    )
    assert found.relative_risk_range[0] <= found.relative_risk <= found.relative_risk_range[1]
    assert (found.five_year_risk, found.texture_score) == (None, None)
    with pytest.raises(FrozenInstanceError):
        found.percent_density = 0


def test_her_clinical_row_and_the_sites_population_shape_the_risk(assess, tmp_path):
    images = mammogram(1, age_years=60)
    table = tmp_path / "clinical.csv"
    table.write_text(
        f"Patient ID;Accession number;Density\n{images[0].PatientID};{images[0].AccessionNumber};D\n"
    )
    found = assess(images, clinical=table, options=Options(population="white"))
    assert (found.density_category, found.five_year_risk) == ("d", pytest.approx(0.03152, abs=1e-5))


def test_an_implant_in_the_clinical_table_is_a_refusal(assess, tmp_path):
    images = mammogram(1)
    (tmp_path / "clinical.csv").write_text(f"patient_id,implant\n{images[0].PatientID},yes\n")
    assert assess(images, clinical=tmp_path / "clinical.csv").reason_code is Reason.IMPLANT


def test_a_man_gets_density_and_no_risk(assess):
    found = assess(changed(mammogram(1), PatientSex="M"), options=Options(population="white"))
    assert found.percent_density is not None
    assert (found.relative_risk, found.five_year_risk) == (None, None)


def test_two_patients_under_one_study_uid_get_a_report_with_no_number(assess):
    images = mammogram(1)
    images[0].PatientID = "someone else"
    found = assess(images)
    assert (found.reason_code, found.percent_density) == (Reason.SEVERAL_PATIENTS, None)
    assert [pydicom.dcmread(path).Modality for path in found.files] == ["SR"]


def test_a_chest_ct_gets_an_answer_and_no_files(assess):
    images = changed(
        mammogram(1), Modality="CT", SOPClassUID=pydicom.uid.CTImageStorage, BodyPartExamined="CHEST"
    )
    for image in images:
        del image.AnatomicRegionSequence, image.OrganExposed, image.ViewCodeSequence
    found = assess(images)
    assert (found.status, found.reason_code, found.files) == ("not_assessed", Reason.NOT_A_BREAST_STUDY, ())


def test_our_own_results_beside_the_images_change_nothing(assess, tmp_path):
    first = assess(mammogram(1))
    [again] = engine.assess(tmp_path)
    assert again == replace(first, results=())


def test_results_alone_are_not_a_study_to_assess(assess, tmp_path):
    assess(mammogram(1))
    assert engine.assess(tmp_path / "out")[0].reason_code is Reason.NOT_A_BREAST_STUDY


def test_a_nan_is_a_failure_and_never_a_report(assess, tmp_path, monkeypatch):
    measure = pipeline.measure_mammogram
    monkeypatch.setattr(
        pipeline, "measure_mammogram", lambda *a: replace(measure(*a), percent_density=math.nan)
    )
    with pytest.raises(ValueError, match="not JSON compliant"):
        assess(mammogram(1))
    assert not (tmp_path / "out").exists()


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_a_study_uid_never_becomes_a_path(assess, tmp_path):
    found = assess(changed(mammogram(1), StudyInstanceUID="../../escaped"))
    assert {result.path.parent.parent for result in found.results} == {tmp_path / "out"}


def test_an_mri_gives_its_region_and_the_size_in_her_prior(assess, tmp_path):
    write(mri.exam(3, year=-1), tmp_path / "prior")
    scan = mri.scan(3)
    found = json.loads(assess(scan.datasets(), prior=tmp_path / "prior").to_json())
    region = found["breasts"]["left"]["regions"][0]
    assert region["centre_lps_mm"] == pytest.approx(scan.lesion_centres_lps_mm[0], abs=4)
    assert region["prior_size_mm"] > 0
    assert found["breasts"]["right"]["regions"] == []


def test_a_later_mammogram_among_her_priors_does_not_displace_the_mri(assess, tmp_path):
    scan = mri.exam(3)
    write(mri.exam(3, year=-1), tmp_path / "prior")
    write(changed(mammogram(1), PatientID=scan[0].PatientID, StudyDate=scan[0].StudyDate), tmp_path / "prior")
    assert assess(scan, prior=tmp_path / "prior").breasts.left.regions[0].prior_size_mm > 0


@pytest.mark.parametrize(
    ("prior", "why"), [({"seed": 4, "year": -1}, "patient ID"), ({"seed": 3, "year": 1}, "earlier")]
)
def test_another_womans_exam_or_a_later_one_is_no_prior(assess, tmp_path, prior, why):
    write(mri.exam(**prior), tmp_path / "prior")
    found = assess(mri.exam(3), prior=tmp_path / "prior")
    assert found.breasts.left.regions[0].is_new is None
    assert why in found.notes[-1]


@pytest.mark.parametrize(("prior_version", "sizes_mm"), [("same", (99, 77)), ("other", (99, None))])
def test_a_models_region_is_compared_only_with_the_same_models(
    tmp_path, monkeypatch, prior_version, sizes_mm
):
    answers = iter([("same", 99), (prior_version, 77)])

    def score(self, exam, *_):
        version, size_mm = next(answers)
        regions = (replace(exam.breasts[Side.LEFT].regions[0], size_mm=size_mm),)
        breasts = {Side.LEFT: SimpleNamespace(regions=regions)}
        return Scored(SimpleNamespace(model=SimpleNamespace(version=version), breasts=breasts), (), ())

    monkeypatch.setattr(Models, "score_mri", score)
    [study], [prior] = (read_studies(write(mri.exam(3, year=y), tmp_path / str(y))) for y in (0, -1))
    [region] = pipeline.Assessor().examine(study, prior=prior).mri.breasts[Side.LEFT].regions
    assert (region.size_mm, region.change and region.change.prior_size_mm) == sizes_mm
