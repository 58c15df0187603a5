"""The two TID 1500 documents: the report, which reads as text, and the regions, which draw.

They are two because OHIF prints a document or draws it, by its title, and goes black on a document to
draw that has a group without coordinates. highdicom's document classes copy the content tree and search
it three times, which takes longer than making and writing it, so the tree joins the header here.
"""

from collections.abc import Iterable, Sequence

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code
from pydicom.uid import ComprehensiveSRStorage

from engine.reports import codes, wording
from engine.reports.groups import Group, Number
from engine.reports.imprint import Imprint, Series, derived_uid, item, reference, references_by_series
from engine.reports.options import ResultKind
from engine.reports.shapes import Outline
from engine.study import text
from engine.version import NAME, VERSION

_CONTAINS = sr.RelationshipTypeValues.CONTAINS


def report(imprint: Imprint, groups: Sequence[Group]) -> Dataset:
    findings = imprint.findings
    opening = _texts(
        (standard.DCM.Impression, wording.impression(findings)),
        (standard.DCM.Comment, [*wording.notes(findings), wording.NOTICE]),
        (codes.USED, wording.used(findings)),
        (codes.LEFT_OUT, wording.left_out(findings)),
        (codes.REFUSAL, [findings.refusal.reason] if findings.refusal else []),
    )
    measured = [group for group in groups if any(number.value is not None for number in group.numbers)]
    content = _content(imprint, opening, [_in_words(imprint, group) for group in measured])
    series = Series(2, "Not assessed" if findings.refusal else "Report")
    return _document(imprint, ResultKind.REPORT, series, standard.DCM.OncologyMeasurementReport, content)


def regions(imprint: Imprint, groups: Sequence[Group]) -> Dataset | None:
    drawn = [_drawn(imprint, group, group.outline) for group in groups if group.outline]
    if not drawn:
        return None
    marks = [wording.RESEARCH_MARK] if imprint.findings.research else []
    content = _content(imprint, _texts((standard.DCM.Comment, [*marks, wording.NOTICE])), drawn)
    title = standard.DCM.ImagingMeasurementReport
    return _document(imprint, ResultKind.REGIONS, Series(3, "Outlines"), title, content)


def _document(imprint: Imprint, kind: ResultKind, series: Series, title: Code, content: list) -> Dataset:
    findings = imprint.findings
    document = imprint.new(ComprehensiveSRStorage, "SR", series)
    document.update(sr.ContainerContentItem(title, is_content_continuous=False, template_id="1500"))
    document.ContentSequence = content
    document.CompletionFlag = "COMPLETE"
    document.VerificationFlag = "UNVERIFIED"
    document.PerformedProcedureCodeSequence = []
    document.ReferencedPerformedProcedureStepSequence = []
    document.CodingSchemeIdentificationSequence = [
        CodingSchemeIdentificationItem(codes.SCHEME, name=f"{NAME} private codes")
    ]
    evidence = [
        instance
        for instance in findings.used or findings.study.instances
        if instance.uid and instance.series_uid and text(instance.header, "SOPClassUID")
    ]
    lists = {
        "CurrentRequestedProcedureEvidenceSequence": references_by_series(evidence, "ReferencedSOPSequence"),
        "PredecessorDocumentsSequence": _predecessors(imprint, kind),
    }
    for keyword, members in lists.items():
        if members:
            study = item(StudyInstanceUID=findings.study.uid, ReferencedSeriesSequence=members)
            setattr(document, keyword, [study])
    return document


def _predecessors(imprint: Imprint, kind: ResultKind) -> list[Dataset]:
    return [
        item(
            SeriesInstanceUID=old.series_uid,
            ReferencedSOPSequence=[
                item(ReferencedSOPClassUID=old.sop_class_uid, ReferencedSOPInstanceUID=old.sop_instance_uid)
            ],
        )
        for old in imprint.edition.replaces
        if old.kind == kind
    ]


def _content(imprint: Imprint, opening: list[Dataset], groups: list[Dataset]) -> list[Dataset]:
    """The template leaves the order free, so what she reads comes first."""
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(NAME, VERSION), name=f"{NAME} {VERSION}")
    modality = imprint.findings.modality
    procedure = codes.PROCEDURES[modality] if modality else standard.SCT.ImagingProcedure
    return [
        *opening,
        *sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE),
        *sr.ObserverContext(standard.DCM.Device, device),
        sr.CodeContentItem(standard.DCM.ProcedureReported, procedure, "HAS CONCEPT MOD"),
        _container(standard.DCM.ImagingMeasurements, groups),
    ]


def _in_words(imprint: Imprint, group: Group) -> Dataset:
    numbers = _numbers(group.numbers)
    if group.outline:  # under a number, where a viewer that prints the report does not stumble over it
        numbers[0].ContentSequence = [_coordinates(group.outline, "INFERRED FROM")]
    evaluations = [
        sr.CodeContentItem(name, value, _CONTAINS) for name, value in group.evaluations.items() if value
    ]
    return _group(imprint, group, "1501", [_site(group), *numbers, *evaluations])


def _drawn(imprint: Imprint, group: Group, outline: Outline) -> Dataset:
    """OHIF prints a group's site beside the outline as a bare code, so the site goes under a number."""
    numbers = _numbers(group.numbers[: group.labelled])
    numbers[0].ContentSequence = [_site(group)]
    return _group(imprint, group, "1410", [_coordinates(outline, _CONTAINS), *numbers])


def _group(imprint: Imprint, group: Group, template: str, content: list[Dataset]) -> Dataset:
    members = [
        *sr.TrackingIdentifier(imprint.tracking_uid(group.name), group.name),
        *content,
        *sr.AlgorithmIdentification(group.method, group.version),
        *_texts((standard.DCM.Comment, [wording.standing(group.model)] if group.model else [])),
    ]
    return _container(standard.DCM.MeasurementGroup, members, template)


def _container(name: Code, members: list[Dataset], template: str | None = None) -> Dataset:
    container = sr.ContainerContentItem(name, False, template, _CONTAINS)
    if members:
        container.add_new("ContentSequence", "SQ", members)
    return container


def _texts(*paragraphs: tuple[Code, Sequence[str]]) -> list[Dataset]:
    return [sr.TextContentItem(name, "\r\n".join(lines), _CONTAINS) for name, lines in paragraphs if lines]


def _numbers(numbers: Iterable[Number]) -> list[Dataset]:
    """Viewers print NumericValue, so that is rounded; FloatingPointValue holds every digit."""
    items: list[Dataset] = []
    for number in numbers:
        if number.value is not None:
            items.append(sr.NumContentItem(number.concept, float(number.value), number.unit, None, _CONTAINS))
            items[-1].MeasuredValueSequence[0].NumericValue = f"{number.value:.{number.decimals}f}"
    return items


def _site(group: Group) -> Dataset:
    return sr.FindingSite(standard.SCT.Breast, codes.LATERALITIES[group.side])


def _coordinates(outline: Outline, relationship: str | sr.RelationshipTypeValues) -> Dataset:
    image = sr.ContentItem("IMAGE", standard.SCT.Source, "SELECTED FROM")
    image.ReferencedSOPSequence = [reference(outline.frame)]
    region = sr.ScoordContentItem(
        standard.DCM.ImageRegion, "POLYLINE", outline.points, relationship_type=relationship
    )
    region.ContentSequence = [image]
    return region
