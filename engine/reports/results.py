"""From findings to DICOM files."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from engine.findings import Findings
from engine.reports import structured
from engine.reports.edition import Edition, ResultFile
from engine.reports.groups import groups
from engine.reports.imprint import Imprint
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
    return tuple(_write(kind, dataset, folder) for kind, dataset in objects)


def _objects(imprint: Imprint, options: ReportOptions) -> Iterator[tuple[ResultKind, Dataset]]:
    kinds = {ResultKind.REPORT} if imprint.findings.refusal else options.kinds
    found = groups(imprint.findings)
    if ResultKind.REPORT in kinds:
        yield ResultKind.REPORT, structured.report(imprint, found)
    if ResultKind.REGIONS in kinds and (regions := structured.regions(imprint, found)):
        yield ResultKind.REGIONS, regions
    if ResultKind.SEGMENTATION in kinds:
        yield from ((ResultKind.SEGMENTATION, dataset) for dataset in segmentations(imprint, options))
    if ResultKind.SUMMARY in kinds:
        yield ResultKind.SUMMARY, summary(imprint)
    if ResultKind.PRESENTATION in kinds:
        yield from ((ResultKind.PRESENTATION, dataset) for dataset in presentation_states(imprint))


def _write(kind: ResultKind, dataset: Dataset, folder: Path) -> ResultFile:
    path = folder / f"{kind}-{dataset.SeriesNumber}-{dataset.InstanceNumber}.dcm"
    dataset.save_as(path, enforce_file_format=True)
    return ResultFile(
        kind=kind,
        path=path,
        sop_class_uid=str(dataset.SOPClassUID),
        sop_instance_uid=str(dataset.SOPInstanceUID),
        series_uid=str(dataset.SeriesInstanceUID),
    )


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
