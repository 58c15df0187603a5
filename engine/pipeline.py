"""From a study to its findings and DICOM results. This is where a model's standing decides what is shown."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from engine.assessment import Assessment, ShadowScore, summarise
from engine.bundle import Bundle
from engine.clinical import ClinicalRow
from engine.errors import NotScored, Reason, Refusal
from engine.findings import Findings
from engine.mammography.measure import measure_mammogram
from engine.models import Models, Scored
from engine.mri.findings import Mri
from engine.mri.scores import MriScores
from engine.options import Options
from engine.reports.edition import Edition
from engine.risk.estimate import estimate_risk, reason_for_no_risk
from engine.study import Study, text
from engine.terms import Modality
from engine.triage import NOT_A_BREAST_STUDY, modality_of, sources_of
from engine.version import VERSION


class Assessor:
    """Holds the loaded models, and assesses one study after another."""

    def __init__(self, models: Iterable[Path | str | Bundle] = (), options: Options | None = None) -> None:
        self.options = options or Options()
        self.models = Models(models, self.options)

    def assess(
        self,
        study: Study,
        *,
        clinical: ClinicalRow | None = None,
        prior: Study | None = None,
        out: Path | None = None,
        edition: Edition | None = None,
    ) -> Assessment:
        """The study's answer. With `out`, its DICOM results are written into that folder."""
        findings, shadow = self._examine(study, clinical or ClinicalRow(), prior)
        return replace(_conclude(findings, self.options, out, edition), shadow=shadow)

    def examine(
        self, study: Study, clinical: ClinicalRow | None = None, prior: Study | None = None
    ) -> Findings:
        """What may be reported of the study, with its images and masks."""
        return self._examine(study, clinical or ClinicalRow(), prior)[0]

    def _examine(
        self, study: Study, clinical: ClinicalRow, prior: Study | None
    ) -> tuple[Findings, tuple[ShadowScore, ...]]:
        findings = _begin(study, self.options)
        try:
            _check_is_one_womans_breast_study(findings)
            if findings.modality is Modality.MAMMOGRAPHY:
                return self._mammogram(findings, clinical)
            return self._mri(findings, clinical, prior)
        except Refusal as refusal:
            modality = None if refusal.reason is Reason.NOT_A_BREAST_STUDY else findings.modality
            return replace(findings, modality=modality, refusal=refusal), ()

    def _mammogram(
        self, findings: Findings, clinical: ClinicalRow
    ) -> tuple[Findings, tuple[ShadowScore, ...]]:
        if clinical.implant:
            raise Refusal(Reason.IMPLANT, "The clinical table says that she has a breast implant.")
        patient = findings.study.patient
        mammogram = measure_mammogram(findings.study, self.options)
        risk = estimate_risk(
            patient,
            clinical,
            mammogram.category,
            mammogram.plausible_categories,
            is_screening=mammogram.is_screening,
            site_population=self.options.population,
        )
        findings = replace(findings, mammogram=mammogram, risk=risk, notes=mammogram.notes + risk.notes)
        if reason_for_no_risk(patient, clinical, is_screening=mammogram.is_screening):
            return findings, ()
        scored = self.models.score_mammogram(mammogram, patient, clinical)
        return replace(findings, texture=scored.shown, notes=findings.notes + scored.notes), scored.shadow

    def _mri(
        self, findings: Findings, clinical: ClinicalRow, prior: Study | None
    ) -> tuple[Findings, tuple[ShadowScore, ...]]:
        mri, scored = self._measure_mri(findings.study, clinical)
        if prior:
            try:
                mri = self._compare(mri, scored.shown, _checked_prior(prior, findings.study))
            except (Refusal, NotScored) as why:
                mri = replace(mri, notes=(*mri.notes, f"Not compared with the prior exam. {why}"))
        notes = mri.notes + scored.notes
        return replace(findings, mri=mri, mri_scores=scored.shown, notes=notes), scored.shadow

    def _measure_mri(
        self, study: Study, clinical: ClinicalRow, *, with_models: bool = True
    ) -> tuple[Mri, Scored[MriScores]]:
        """A model that may be shown brings its own regions."""
        from engine.mri.measure import measure_mri  # SimpleITK is loaded only by workers that meet an MRI

        mri = measure_mri(study, self.options)
        if not with_models:
            return mri, Scored(None, (), ())
        scored = self.models.score_mri(mri, study.patient, clinical)
        found = scored.shown.breasts if scored.shown else {}
        breasts = {side: replace(mri.breasts[side], regions=found[side].regions) for side in found}
        return replace(mri, breasts={**mri.breasts, **breasts}), scored

    def _compare(self, mri: Mri, scores: MriScores | None, prior: Study) -> Mri:
        """Sizes by two methods differ for an unchanged lesion, so both exams must be measured by one."""
        from engine.mri.priors import compare_with_prior

        earlier, scored = self._measure_mri(prior, ClinicalRow(), with_models=bool(scores))
        if scores and not (scored.shown and scored.shown.model.version == scores.model.version):
            raise NotScored("The model that found these regions does not apply to it.")
        return compare_with_prior(mri, earlier)


def refuse(study: Study, refusal: Refusal, options: Options, out: Path, edition: Edition) -> Assessment:
    """The answer for a study that could not be examined at all. Only its headers are read."""
    return _conclude(replace(_begin(study, options), refusal=refusal), options, out, edition)


def _begin(study: Study, options: Options) -> Findings:
    study = sources_of(study)
    return Findings(study=study, modality=modality_of(study), research=options.research)


def _check_is_one_womans_breast_study(findings: Findings) -> None:
    if findings.modality is None:
        raise Refusal(Reason.NOT_A_BREAST_STUDY, NOT_A_BREAST_STUDY)
    if len(_patient_ids(findings.study)) > 1:
        raise Refusal(
            Reason.SEVERAL_PATIENTS,
            "The images of this study carry more than one patient ID. Correct them and send the study again.",
        )


def _checked_prior(prior: Study, study: Study) -> Study:
    prior = sources_of(prior)
    if not study.patient.id or _patient_ids(prior) != {study.patient.id}:
        raise Refusal(Reason.SEVERAL_PATIENTS, "It does not carry her patient ID.")
    if modality_of(prior) is not Modality.MRI:
        raise Refusal(Reason.NOT_A_BREAST_STUDY, "It is not a breast MRI.")
    if prior.uid == study.uid or (prior.date and study.date and prior.date > study.date):
        raise Refusal(Reason.NO_DYNAMIC_SERIES, "It is not earlier than this one.")
    return prior


def _patient_ids(study: Study) -> set[str]:
    return {text(instance.header, "PatientID") for instance in study.instances}


def _conclude(findings: Findings, options: Options, out: Path | None, edition: Edition | None) -> Assessment:
    assessment = summarise(findings)
    numbers = assessment.to_json()  # a NaN fails here, before anything is written
    if out is None or findings.modality is None:
        return assessment
    from engine.reports.results import write_results

    if edition is None:
        created = datetime.now()
        seed = hashlib.sha256(f"{numbers}{findings.study.patient}{VERSION}{created}".encode()).hexdigest()
        edition = Edition(seed=seed, created=created)
    return replace(assessment, results=write_results(findings, out, edition, options.reports))
