import io
import math
import pickle
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pydicom
import pytest
from pydicom.sr.coding import Code

from engine.reports import codes
from engine.reports.options import ReportOptions, ResultKind
from engine.reports.provenance import is_own_result
from engine.reports.results import write_results
from engine.terms import RESEARCH_MARK, Side
from tests.engine.reports import samples
from training.phantoms import mammography

BOTH = pytest.mark.parametrize("findings", [samples.scored_mammogram, samples.scored_mri])


def read(results):
    return [pydicom.dcmread(result.path) for result in results]


def uids(results):
    return {element.value for dataset in read(results) for element in dataset.iterall() if element.VR == "UI"}


@pytest.mark.parametrize("findings", [samples.mammogram, samples.breast_mri])
def test_by_default_a_study_gains_four_series_that_sort_after_its_own(findings):
    written = read(samples.files(samples.with_header(findings(), SeriesNumber=71_100_000), ReportOptions()))
    series = {dataset.SeriesInstanceUID: dataset for dataset in written}.values()
    assert [dataset.Modality for dataset in sorted(series, key=lambda d: d.SeriesNumber)] == [
        "OT",
        "SR",
        "SR",
        "SEG",
    ]
    assert len({dataset.SeriesDescription for dataset in series}) == 4
    assert min(dataset.SeriesNumber for dataset in series) > 71_100_000
    assert {dataset.StudyInstanceUID for dataset in written} == {findings().study.uid}


@BOTH
def test_each_file_is_what_its_record_says_and_is_known_as_ours(findings):
    results = samples.files(findings())
    assert (
        len({result.path for result in results})
        == len({result.sop_instance_uid for result in results})
        == len(results)
    )
    for result, dataset in zip(results, read(results), strict=True):
        told = (result.sop_class_uid, result.sop_instance_uid, result.series_uid)
        assert told == (dataset.SOPClassUID, dataset.SOPInstanceUID, dataset.SeriesInstanceUID)
        assert is_own_result(dataset)
    assert not is_own_result(findings().study.header)


@BOTH
def test_the_bytes_are_those_that_pydicom_writes_for_the_same_values(findings):
    for result in samples.files(samples.with_header(findings(), PatientName="Müller^Søs")):
        dataset, again = pydicom.dcmread(result.path), io.BytesIO()
        dataset.decode()  # parses every element, so that none is copied as read
        dataset.save_as(again)
        assert again.getvalue() == result.path.read_bytes()


def test_another_process_writes_the_same_bytes(tmp_path):
    both = [samples.scored_mammogram(), samples.scored_mri()]
    jobs = [
        (findings, tmp_path / findings.modality, samples.EDITION, samples.EVERYTHING) for findings in both
    ]
    script = (
        "import pickle, sys; from engine.reports.results import write_results\n"
        "for job in pickle.load(sys.stdin.buffer): write_results(*job)"
    )
    subprocess.run([sys.executable, "-c", script], input=pickle.dumps(jobs), check=True)
    for findings in both:
        for result in samples.files(findings):
            assert result.path.read_bytes() == (tmp_path / findings.modality / result.path.name).read_bytes()


def test_equal_options_serialise_alike():
    assert samples.EVERYTHING.model_dump(mode="json")["kinds"] == sorted(ResultKind)


@BOTH
def test_a_later_generation_has_new_uids_and_names_what_it_replaces(findings):
    first = samples.files(findings())
    second = samples.files(
        findings(), edition=replace(samples.EDITION, seed="later", generation=2, replaces=first)
    )
    made_twice = {uid for uid in uids(first) & uids(second) if uid.startswith("2.25.")}
    documents = {uid for old in first[:2] for uid in (old.sop_instance_uid, old.series_uid)}
    assert len(made_twice - documents) == 1  # the device observer's
    for old, new in zip(first[:2], read(second), strict=False):
        (series,) = new.PredecessorDocumentsSequence[0].ReferencedSeriesSequence
        assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == old.sop_instance_uid
    assert all("v2, replaces earlier" in dataset.SeriesDescription for dataset in read(second))
    assert min(d.SeriesNumber for d in read(second)) > max(d.SeriesNumber for d in read(first))


@pytest.mark.parametrize("findings", [samples.scored_mammogram, samples.scored_mri, samples.refusal])
def test_research_marks_every_object_and_nothing_else_does(findings):
    assert all(
        RESEARCH_MARK in d.SeriesDescription for d in read(samples.files(replace(findings(), research=True)))
    )
    assert not any(b"RESEARCH" in result.path.read_bytes() for result in samples.files(findings()))


def test_a_refusal_is_a_report_whatever_the_options_and_another_kind_of_study_gets_nothing():
    (only,) = samples.files(samples.refusal(), ReportOptions(kinds={ResultKind.SUMMARY}))
    assert only.kind is ResultKind.REPORT
    assert samples.files(replace(samples.refusal(), modality=None)) == ()


def test_an_mri_without_regions_gets_the_report_and_the_summary():
    findings = samples.breast_mri()
    breasts = {side: replace(breast, regions=()) for side, breast in findings.mri.breasts.items()}
    results = samples.files(replace(findings, mri=replace(findings.mri, breasts=breasts)))
    assert [result.kind for result in results] == [ResultKind.REPORT, ResultKind.SUMMARY]


@pytest.mark.parametrize(
    "change", [{"score": math.nan}, {"percentile": math.inf}, {"breast_scores": {Side.LEFT: math.nan}}]
)
def test_a_number_that_is_not_finite_fails_with_nothing_written(change, tmp_path):
    with pytest.raises(ValueError, match=next(iter(change))):
        write_results(samples.scored_mammogram(**change), tmp_path, samples.EDITION, samples.EVERYTHING)
    assert not list(tmp_path.iterdir())


def test_numbers_never_go_out_under_another_womans_name():
    with pytest.raises(ValueError, match="another patient"):
        samples.files(samples.with_header(samples.mammogram(), PatientID="someone else"))
    views = mammography.mammogram(3)
    views[2].PatientID = "someone else"
    (report,) = read(samples.files(samples.examine(views)))
    assert "more than one patient ID" in samples.paragraph(report, "Impression")
    assert "NUM" not in {item.ValueType for item in samples.descendants(report)}


def test_the_manual_lists_every_private_code_and_setting():
    manual = (Path(__file__).parents[3] / "docs" / "results.md").read_text()
    concepts = [*vars(codes).values(), *codes.CENTRE_LPS, *codes.RISK_GROUPS.values()]
    private = {
        (c.value, c.meaning) for c in concepts if isinstance(c, Code) and c.scheme_designator == codes.SCHEME
    }
    rows = [
        line.split("|")[1:3]
        for line in manual.partition(codes.SCHEME)[2].splitlines()
        if line.startswith("| `")
    ]
    assert {(value.strip(" `"), meaning.strip()) for value, meaning in rows} == private
    assert all(f"`{name}`" in manual for name in [*ReportOptions.model_fields, *ResultKind])
