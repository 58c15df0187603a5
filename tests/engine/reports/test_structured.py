from dataclasses import replace

import highdicom as hd
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom.valuerep import is_valid_ds

from engine.assessment import summarise
from engine.errors import LeftOut
from engine.mri.scores import UNET_METHOD
from engine.reports import codes
from engine.reports.options import ResultKind
from engine.terms import RESEARCH_MARK, Category, Side
from tests.engine.reports import samples
from training.phantoms import mammography

BOTH = pytest.mark.parametrize("findings", [samples.scored_mammogram, samples.scored_mri])


@BOTH
def test_the_numbers_are_those_of_the_json(findings):
    report = samples.files(findings(), samples.ReportOptions(kinds={ResultKind.REPORT}))[0]
    assert samples.assert_same_numbers(report.path, summarise(findings()).to_json()) > 15


def test_the_category_is_that_of_the_json():
    category = summarise(samples.mammogram()).density_category
    composition = samples.groups(samples.report(samples.mammogram()))["Density"]["Breast composition"]
    assert composition.ConceptCodeSequence[0].CodeValue == codes.COMPOSITIONS[category].value


@settings(max_examples=15)
@given(st.floats(0, 1))
def test_any_score_prints_as_a_short_decimal_and_keeps_its_digits(score):
    group = samples.groups(samples.report(samples.scored_mammogram(score=score)))["Texture"]
    (measured,) = group["Texture score"].MeasuredValueSequence
    assert is_valid_ds(str(measured.NumericValue))
    assert len(str(measured.NumericValue)) <= 5
    assert measured.NumericValue == pytest.approx(score, abs=5.1e-4)
    assert measured.FloatingPointValue == score


@BOTH
@pytest.mark.parametrize("kind", [ResultKind.REPORT, ResultKind.REGIONS])
def test_each_finding_has_its_side_method_and_version(findings, kind):
    (document,) = samples.objects(findings(), kind)
    assert document.VerificationFlag == "UNVERIFIED"
    for name, group in samples.groups(document).items():
        left, right = (any(word in name for word in words) for words in ((" L", "left"), (" R", "right")))
        side = "Left" if left else "Right" if right else "Bilateral"
        assert group["Laterality"].ConceptCodeSequence[0].CodeMeaning == side, name
        assert group["Algorithm Name"].TextValue
        assert group["Algorithm Version"].TextValue


@BOTH
def test_a_finding_shares_its_tracking_uid_with_its_segment_and_is_outlined_around_it(findings):
    (report,), (regions,) = (
        samples.objects(findings(), kind) for kind in (ResultKind.REPORT, ResultKind.REGIONS)
    )
    drawn, printed = samples.groups(regions), samples.groups(report)
    segmentations = [hd.seg.Segmentation.from_dataset(d) for d in samples.objects(findings(), "segmentation")]
    segments = {s.TrackingUID: (seg, s.SegmentNumber) for seg in segmentations for s in seg.SegmentSequence}
    assert len(drawn) >= 2
    for name, group in drawn.items():
        assert printed[name]["Tracking Unique Identifier"].UID == group["Tracking Unique Identifier"].UID
        assert printed[name]["Image Region"].GraphicData == group["Image Region"].GraphicData
        segmentation, number = segments[group["Tracking Unique Identifier"].UID]
        source = group["Original Source"].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
        mask = segmentation.get_pixels_by_source_instance([source], segment_numbers=[number])[0, ..., 0]
        assert mask.any()
        assert samples.filled(group["Image Region"].GraphicData, mask.shape)[mask > 0].mean() > 0.98


@BOTH
def test_the_report_opens_with_the_impression_and_names_all_its_evidence(findings):
    report = samples.report(findings())
    assert samples.name_of(report.ContentSequence[0]) == "Impression"
    series = report.CurrentRequestedProcedureEvidenceSequence[0].ReferencedSeriesSequence
    cited = {
        (s.SeriesInstanceUID, i.ReferencedSOPInstanceUID) for s in series for i in s.ReferencedSOPSequence
    }
    assert cited == {(instance.series_uid, instance.uid) for instance in findings().used}


def test_an_absolute_risk_has_its_condition_its_average_and_its_range():
    findings = samples.mammogram()
    figure = replace(findings.risk.five_year, value=0.0214, average=0.0166, range=(0.0141, 0.0214))
    report = samples.report(replace(findings, risk=replace(findings.risk, five_year=figure)))
    assert (
        "5-year risk if she has had no breast cancer: 21 in 1,000 (average 17 in 1,000). "
        "The plausible categories give 14 to 21. The average is for her age. "
        f"Method: {figure.method}."
    ) in samples.paragraph(report, "Impression").splitlines()


def test_the_radiologists_category_is_told_apart_from_our_estimate():
    read_as_d = samples.HISTORY.model_copy(update={"density_category": Category.D})
    report = samples.report(samples.examine(mammography.mammogram(3, density=0.1), read_as_d))
    impression, groups = samples.paragraph(report, "Impression"), samples.groups(report)
    assert "The radiologist read category d." in impression
    assert "plausible categories" not in impression
    read, ours = (
        groups[name]["Breast composition"].ConceptCodeSequence[0] for name in ("Density as read", "Density")
    )
    assert ours.CodeMeaning != read.CodeMeaning == "Extremely dense"


def test_a_score_is_called_a_risk_only_after_calibration_and_always_has_its_standing():
    validated = samples.report(samples.scored_mammogram())
    assert "Calibrated 5-year risk if she has had no breast cancer: 31 in 1,000" in samples.paragraph(
        validated, "Impression"
    )
    assert "AUC 0.68 (0.63 to 0.73)" in samples.groups(validated)["Texture, left"]["Comment"].TextValue
    assert "4,000 women, 120 with cancer" in samples.paragraph(validated, "Impression")

    findings = samples.scored_mammogram(model=samples.DEMO, risk=None, risk_horizon_years=None)
    demo = samples.report(replace(findings, research=True))
    impression = samples.paragraph(demo, "Impression")
    assert impression.startswith(RESEARCH_MARK)
    assert "A score is not a risk." in impression
    assert "trained on phantoms" in impression
    assert not any("risk if" in name for name in samples.groups(demo)["Texture"])


def test_a_region_is_set_against_the_prior():
    impression = samples.paragraph(samples.report(samples.scored_mri()), "Impression")
    lines = {line.partition(":")[0]: line for line in impression.splitlines()}
    assert " mm, was 9 mm. " in lines["Region L1"]
    assert " mm, new. " in lines["Region R1"]
    assert "Compared with the MRI of 2023-06-01." in lines
    assert "Compared" not in samples.paragraph(samples.report(samples.breast_mri()), "Impression")


@pytest.mark.parametrize(
    ("compared", "said"),
    [
        ([Side.LEFT], "Compared with the MRI of 2023-06-01, except R1."),
        ([], "Not compared with the MRI of 2023-06-01."),
    ],
)
def test_the_impression_names_a_region_that_was_not_compared(compared, said):
    findings = samples.scored_mri()
    breasts = {**samples.breast_mri().mri.breasts, **{side: findings.mri.breasts[side] for side in compared}}
    report = samples.report(replace(findings, mri=replace(findings.mri, breasts=breasts)))
    assert said in samples.paragraph(report, "Impression").splitlines()


def test_a_region_says_where_to_find_it():
    findings = samples.breast_mri()
    breast = findings.mri.breasts[Side.LEFT]
    nipple = tuple(np.add(breast.regions[0].centre_lps_mm, (-30, -40, 0)))
    breast = replace(breast, nipple_lps_mm=nipple, regions=(replace(breast.regions[0], clock_position=3),))
    report = samples.report(replace(findings, mri=replace(findings.mri, breasts={Side.LEFT: breast})))
    group, impression = samples.groups(report)["Region L1"], samples.paragraph(report, "Impression")
    outlined = group["Original Source"].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
    (image,) = (instance.header for instance in findings.used if instance.uid == outlined)
    assert "3 o'clock, 5 cm from the nipple." in impression
    assert f"Series {image.SeriesNumber}, image {image.InstanceNumber}." in impression
    assert group["Distance from nipple"].MeasuredValueSequence[0].NumericValue == 50
    assert "Right breast: not assessed." in impression


def test_finding_no_region_says_who_looked_and_whether_the_whole_breast_was_imaged():
    def right_breast(findings, volume_ml):
        right = replace(findings.mri.breasts[Side.RIGHT], regions=(), fibroglandular_volume_ml=volume_ml)
        findings = replace(findings, mri=replace(findings.mri, breasts={Side.RIGHT: right}))
        return samples.paragraph(samples.report(findings), "Impression").splitlines()[0]

    whole, slab = right_breast(samples.breast_mri(), 80.0), right_breast(samples.scored_mri(), None)
    assert whole.startswith("Right breast: no region found. That does not exclude cancer. Background")
    assert whole.endswith("Method: enhancement kinetics.")
    assert "The field of view cuts through this breast." in slab
    assert slab.endswith("Method: enhancement kinetics and the model.")


def test_a_mammograms_report_says_what_it_does_not_cover():
    report = samples.report(samples.examine(mammography.mammogram(3)[::2]))
    assert "left not assessed" in samples.paragraph(report, "Impression")
    assert "By her density alone." in samples.paragraph(report, "Impression")
    for caution in ("Lesions are not looked for", "no local validation", "a phantom, not a patient"):
        assert caution in samples.paragraph(report, "Comment")


def test_hundreds_of_slices_left_out_for_one_reason_are_one_line():
    findings = samples.breast_mri()
    left_out = (*(LeftOut(f"1.{n}", "T2 series") for n in range(900)), LeftOut("2.1", "a screenshot"))
    report = samples.report(replace(findings, mri=replace(findings.mri, left_out=left_out)))
    assert samples.paragraph(report, "Left out").splitlines() == [
        "T2 series (900 objects)",
        "a screenshot (1 object)",
    ]
    assert samples.paragraph(report, "Images used").count("T1 dynamic") == 4


def test_a_refusal_says_why_and_holds_no_number():
    report = samples.report(samples.refusal())
    assert report.SeriesDescription.startswith("Not assessed")
    assert samples.paragraph(report, "Impression") == "Not assessed: She has a breast implant."
    assert samples.paragraph(report, codes.REFUSAL.meaning) == "implant"
    assert samples.groups(report) == {}


def test_an_outline_stays_inside_its_image():
    (regions,) = samples.objects(samples.mammogram(), ResultKind.REGIONS)
    header = samples.mammogram().used[0].header
    for group in samples.groups(regions).values():
        points = np.reshape(group["Image Region"].GraphicData, (-1, 2))
        assert (points[0] == points[-1]).all()
        assert ((points >= 0) & (points <= (header.Columns, header.Rows))).all()


def test_only_a_models_region_carries_the_models_version_and_standing():
    findings = samples.scored_mri()
    left = findings.mri.breasts[Side.LEFT]
    left = replace(left, regions=(replace(left.regions[0], method=UNET_METHOD),))
    findings = replace(findings, mri=replace(findings.mri, breasts={**findings.mri.breasts, Side.LEFT: left}))
    groups = samples.groups(samples.report(findings))
    assert groups["Region L1"]["Algorithm Version"].TextValue == samples.DEMO.version
    assert "trained on phantoms" in groups["Region L1"]["Comment"].TextValue
    assert "Comment" not in groups["Region R1"]


def test_an_mri_risk_names_the_period_that_it_was_calibrated_for():
    impression = samples.paragraph(samples.report(samples.scored_mri()), "Impression")
    assert "Calibrated 15-month risk if she has had no breast cancer: 21 in 1,000" in impression
