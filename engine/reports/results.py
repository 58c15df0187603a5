"""From findings to DICOM files."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np

from engine.findings import Findings
from engine.reports import structured
from engine.reports.character_set import character_set_for, transcode
from engine.reports.edition import Edition, ResultFile
from engine.reports.groups import groups
from engine.reports.imprint import Imprint, Result
from engine.reports.items import UTF_8
from engine.reports.options import ReportOptions, ResultKind
from engine.reports.presentation import presentation_states
from engine.reports.segmentation import segmentations
from engine.reports.summary.page import summary
from engine.study import Instance, Study, text


def write_results(
    findings: Findings, folder: Path, edition: Edition, options: ReportOptions
) -> tuple[ResultFile, ...]:
    """Write a study's results, the report first. A refusal is one report; another kind of study gets nothing.

    Raises ValueError, with nothing written, if a number is not finite or an image is another patient's.
    """
    if findings.modality is None:
        return ()
    _require_finite(findings, "findings")
    _require_one_patient(findings)
    objects = list(_objects(Imprint(findings, edition), options))
    folder.mkdir(parents=True, exist_ok=True)
    files = tuple(result.write(folder) for result in objects)
    if (character_set := character_set_for(findings.study.header)) != UTF_8:
        for file in files:
            transcode(file.path, character_set)
    return files


def _objects(imprint: Imprint, options: ReportOptions) -> Iterator[Result]:
    kinds = {ResultKind.REPORT} if imprint.findings.refusal else options.kinds
    found = groups(imprint.findings)
    if ResultKind.REPORT in kinds:
        yield structured.report(imprint, found)
    if ResultKind.REGIONS in kinds and (regions := structured.regions(imprint, found)):
        yield regions
    if ResultKind.SEGMENTATION in kinds:
        yield from segmentations(imprint, options)
    if ResultKind.SUMMARY in kinds:
        yield summary(imprint)
    if ResultKind.PRESENTATION in kinds:
        yield from presentation_states(imprint)


def _require_finite(value: object, name: str) -> None:
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        raise ValueError(f"{name} is {value}, which cannot be reported")
    if isinstance(value, tuple | Mapping):
        for member in value.values() if isinstance(value, Mapping) else value:
            _require_finite(member, name)
    elif is_dataclass(value) and not isinstance(value, Study | Instance):
        for field, member in vars(value).items():
            _require_finite(member, field)


def _require_one_patient(findings: Findings) -> None:
    if {text(instance.header, "PatientID") for instance in findings.used} - {findings.study.patient.id, ""}:
        raise ValueError("an image that was used belongs to another patient than the report would")
