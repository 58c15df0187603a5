"""Findings of phantoms, made once, and the results that they give."""

import json
import tempfile
from copy import deepcopy
from dataclasses import replace
from datetime import date, datetime
from functools import cache
from pathlib import Path

import highdicom as hd
import numpy as np
import pydicom
from pydicom.sr.codedict import codes as standard
from skimage.draw import polygon2mask

from engine.bundle import Evaluation, ModelUse, ScoreName, Standing
from engine.clinical import ClinicalRow, Race
from engine.errors import LeftOut, Reason, Refusal
from engine.findings import Findings
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Change
from engine.mri.scores import BreastScores, FollowUp, MriScores, RiskGroup
from engine.pipeline import Assessor
from engine.reports import codes
from engine.reports.edition import Edition
from engine.reports.options import ReportOptions, ResultKind
from engine.reports.results import write_results
from engine.study import Instance, Study, read_studies
from engine.terms import Side
from training.phantoms import mammography, mri
from training.phantoms.identity import write

EDITION = Edition(seed="a manifest's digest", created=datetime(2024, 6, 3, 9, 30))
EVERYTHING = ReportOptions(kinds=frozenset(ResultKind))
HISTORY = ClinicalRow(
    race=Race.WHITE, relatives_with_cancer=1, biopsies=0, menarche_age_years=13, first_birth_age_years=27
)
DEMO = ModelUse(name="Stand-in", version="0123456789ab", standing=Standing.DEMO, validation=None)
VALIDATED = replace(
    DEMO,
    standing=Standing.VALIDATED,
    validation=Evaluation(
        on=date(2024, 1, 1),
        score=ScoreName.COMBINED,
        women=4000,
        cancers=120,
        auc=0.68,
        auc_interval=(0.63, 0.73),
        validated_for=("Soft",),
        verdict="validated",
    ),
)
TWO_LESIONS = (mri.Lesion(Side.LEFT), mri.Lesion(Side.RIGHT, diameter_mm=12))
_FOLDER = tempfile.TemporaryDirectory()


def examine(images, clinical=None):
    (study,) = read_studies(write(images, Path(tempfile.mkdtemp(dir=_FOLDER.name))))
    return Assessor().examine(study, clinical)


@cache
def mammogram():
    return examine(mammography.mammogram(7, density=0.4, spacing_mm=1.0), HISTORY)


@cache
def breast_mri():
    return examine(mri.exam(7, lesions=TWO_LESIONS))


def refusal():
    study = mammogram().study
    left_out = [LeftOut(instance.uid, "implant-displaced view") for instance in study.instances]
    why = Refusal(Reason.IMPLANT, "She has a breast implant.", left_out)
    return Findings(study=study, modality=mammogram().modality, refusal=why)


def scored_mammogram(**changes):
    texture = Texture(
        model=VALIDATED,
        score=0.1 + 0.2,
        breast_scores={Side.LEFT: 0.35, Side.RIGHT: 0.25},
        combined_score=2 / 3,
        ranked_by=ScoreName.COMBINED,
        percentile=93.4,
        in_top_tenth=True,
        risk=0.0312,
        risk_horizon_years=5.0,
    )
    return replace(mammogram(), texture=replace(texture, **changes))


def scored_mri():
    """With a model's scores and heat map, and compared with a prior on which only the left lesion was."""
    findings, breasts, scores = breast_mri(), {}, {}
    now = FollowUp(months=0, advice="Re-evaluate this exam now")
    for side, breast in findings.mri.breasts.items():
        change = Change(prior_size_mm=9.25 if side is Side.LEFT else None, prior_centre_lps_mm=None)
        breasts[side] = replace(
            breast, regions=tuple(replace(found, change=change) for found in breast.regions)
        )
        bands, first = np.zeros(breast.mask.shape, np.uint8), breast.regions[0]
        bands[first.box] = 1 + 2 * first.mask
        scores[side] = BreastScores(
            regions=breasts[side].regions,
            bands=bands,
            diagnostic_score=0.4,
            one_year_score=1 / 7,
            one_year_risk=0.021 if side is Side.LEFT else None,
            group=RiskGroup.HIGHER,
            follow_up=now,
            note=None,
        )
    compared = replace(findings.mri, breasts=breasts, prior_date=date(2023, 6, 1))
    return replace(findings, mri=compared, mri_scores=MriScores(model=DEMO, breasts=scores, follow_up=now))


def with_header(findings, **attributes):
    """The header that speaks for the study, with these attributes; those given as None are removed."""
    first, *others = findings.study.instances
    header = deepcopy(first.header)
    for keyword, value in attributes.items():
        header.pop(keyword, None)
        if value is not None:
            setattr(header, keyword, value)
    return replace(findings, study=Study(findings.study.uid, (Instance(first.path, header), *others)))


def files(findings, options=EVERYTHING, edition=EDITION):
    return write_results(findings, Path(tempfile.mkdtemp(dir=_FOLDER.name)), edition, options)


def objects(findings, kind, edition=EDITION, **options):
    written = files(findings, ReportOptions(kinds={kind}, **options), edition)
    return [pydicom.dcmread(result.path) for result in written]


def report(findings):
    return objects(findings, ResultKind.REPORT)[0]


def name_of(item):
    return item.ConceptNameCodeSequence[0].CodeMeaning


def descendants(item):
    for child in item.get("ContentSequence", []):
        yield child
        yield from descendants(child)


def paragraph(document, name):
    return next((item.TextValue for item in document.ContentSequence if name_of(item) == name), None)


def groups(document):
    """Each measurement group's items by name, under its tracking identifier."""
    members = (
        {name_of(item): item for item in descendants(group)}
        for group in descendants(document)
        if name_of(group) == "Measurement Group"
    )
    return {group["Tracking Identifier"].TextValue: group for group in members}


def assert_same_numbers(report_path, json_line):
    """As highdicom reads the report; what the JSON lacks, the report must lack too. Gives their count."""
    read = {
        (group.tracking_identifier, number.name.value): number.value
        for group in hd.sr.srread(report_path).content.get_image_measurement_groups()
        for number in group.get_measurements()
    }
    expected = {(group, concept.value): value for group, concept, value in _numbers(json.loads(json_line))}
    assert {key: read.get(key) for key in expected} == expected
    return sum(value is not None for value in expected.values())


def _numbers(line):
    def percent(fraction):
        return None if fraction is None else 100 * fraction

    yield "Density", codes.DENSITY, line["percent_density"]
    yield codes.RELATIVE_RISK.meaning, codes.RELATIVE_RISK, line["relative_risk"]
    for concept, key in (
        (codes.FIVE_YEAR_RISK, "five_year_risk"),
        (codes.GAIL_FIVE_YEAR_RISK, "gail_five_year_risk"),
        (codes.GAIL_LIFETIME_RISK, "gail_lifetime_risk"),
    ):
        yield concept.meaning, concept, percent(line[key])
    five_year = (line["five_year_average_risk"], *(line["five_year_risk_range"] or (None, None)))
    for concept, value in zip((codes.AVERAGE, codes.RANGE_LOW, codes.RANGE_HIGH), five_year, strict=True):
        yield codes.FIVE_YEAR_RISK.meaning, concept, percent(value)
    yield "Texture", codes.TEXTURE_SCORE, line["texture_score"]
    yield "Texture", codes.COMBINED_SCORE, line["combined_score"]
    yield "Texture", codes.PERCENTILE, line["texture_percentile"]
    yield "Texture", codes.CALIBRATED_RISK, percent(line["texture_risk"])
    yield "Follow-up", standard.DCM.RecommendedFollowUpInterval, line["follow_up_months"]
    for view in line["views"]:
        yield f"Dense tissue {view['view']}", codes.DENSITY, view["percent_density"]
        yield f"Dense tissue {view['view']}", codes.DENSE_AREA, view["dense_area_cm2"]
    for side, breast in line["breasts"].items():
        yield f"Density, {side}", codes.DENSITY, breast["percent_density"]
        yield f"Texture, {side}", codes.TEXTURE_SCORE, breast["texture_score"]
        yield f"Scores, {side}", codes.ONE_YEAR_SCORE, breast["one_year_score"]
        yield f"Scores, {side}", codes.CALIBRATED_RISK, percent(breast["one_year_risk"])
        yield f"Background, {side}", codes.BACKGROUND_ENHANCEMENT, breast["background_enhancement_pct"]
        for rank, region in enumerate(breast["regions"], 1):
            name = f"Region {Side(side).letter}{rank}"
            yield name, codes.SIZE, region["size_mm"]
            yield name, codes.REGION_SCORE, region["score"]
            yield name, codes.EARLY_ENHANCEMENT, region["initial_enhancement_pct"]
            yield name, codes.PRIOR_SIZE, region["prior_size_mm"]
            yield from zip([name] * 3, codes.CENTRE_LPS, region["centre_lps_mm"], strict=True)


def filled(graphic_data, shape):
    """The pixels whose centres a closed polyline holds."""
    return polygon2mask(shape, np.reshape(graphic_data, (-1, 2))[:, ::-1] - 0.5)


def dice(ours, truth):
    return 2 * (ours & truth).sum() / (ours.sum() + truth.sum())
