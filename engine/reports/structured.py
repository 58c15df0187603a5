"""The two TID 1500 documents: the report, which reads as text, and the regions, which draw.

They are two because OHIF either prints a document or draws it, by its title, and goes black on one to
draw that has a group without coordinates. highdicom makes the content items. Its document classes would
copy the tree and search it three times, so the tree joins its header here.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code
from pydicom.uid import ComprehensiveSRStorage

from engine.reports import codes, wording
from engine.reports.groups import Group, Number
from engine.reports.imprint import Imprint, Result, Slot, derived_uid
from engine.reports.items import Item, constant, encoded, item, reference, references_by_series
from engine.reports.options import ResultKind
from engine.reports.shapes import Outline
from engine.study import Instance, text
from engine.terms import RESEARCH_MARK, Modality
from engine.version import NAME, VERSION

_CONTAINS, _MODIFIES, _CONTEXT = "CONTAINS", "HAS CONCEPT MOD", "HAS OBS CONTEXT"
_TITLES = {
    ResultKind.REPORT: standard.DCM.OncologyMeasurementReport,
    ResultKind.REGIONS: standard.DCM.ImagingMeasurementReport,
}


def report(imprint: Imprint, groups: Sequence[Group]) -> Result:
    findings = imprint.findings
    paragraphs: dict[Code, list[str]] = {
        standard.DCM.Impression: wording.impression(findings),
        standard.DCM.Comment: [*wording.notes(findings), *wording.cautions(findings)],
        codes.USED: [wording.used(findings)] if findings.used else [],
        codes.LEFT_OUT: wording.left_out(findings),
        codes.REFUSAL: [findings.refusal.reason] if findings.refusal else [],
    }
    content = [
        *(_text(name, *lines) for name, lines in paragraphs.items() if lines),
        *_measurements(imprint, [_in_words(imprint, group) for group in groups]),
    ]
    slot = Slot(ResultKind.REPORT, 2, "Not assessed" if findings.refusal else "Report")
    return _document(imprint, slot, content, findings.used or findings.study.instances)


def regions(imprint: Imprint, groups: Sequence[Group]) -> Result | None:
    outlines = {group: group.outline for group in groups if group.outline}
    if not outlines:
        return None
    marks = [RESEARCH_MARK] if imprint.findings.research else []
    content = [
        _text(standard.DCM.Comment, *marks, wording.NOTICE),
        *_measurements(imprint, [_drawn(imprint, group, outline) for group, outline in outlines.items()]),
    ]
    evidence = [outline.frame.instance for outline in outlines.values()]
    return _document(imprint, Slot(ResultKind.REGIONS, 3, "Outlines"), content, evidence)


def _document(imprint: Imprint, slot: Slot, content: list[Item], evidence: Iterable[Instance]) -> Result:
    citable = (
        found for found in evidence if found.uid and found.series_uid and text(found.header, "SOPClassUID")
    )
    cited = {
        "CurrentRequestedProcedureEvidenceSequence": references_by_series(citable, "ReferencedSOPSequence"),
        "PredecessorDocumentsSequence": _predecessors(imprint, slot.kind),
    }
    return imprint.new(
        ComprehensiveSRStorage,
        slot,
        imprint.dated("Content"),
        constant(sr.ContainerContentItem, _TITLES[slot.kind], False, "1500"),
        Modality="SR",
        CompletionFlag="COMPLETE",
        VerificationFlag="UNVERIFIED",
        PerformedProcedureCodeSequence=[],
        ReferencedPerformedProcedureStepSequence=[],
        CodingSchemeIdentificationSequence=[
            constant(CodingSchemeIdentificationItem, codes.SCHEME, f"{NAME} private codes")
        ],
        ContentSequence=content,
        **{
            keyword: [item(StudyInstanceUID=imprint.findings.study.uid, ReferencedSeriesSequence=series)]
            for keyword, series in cited.items()
            if series
        },
    )


def _predecessors(imprint: Imprint, kind: ResultKind) -> list[Item]:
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


def _measurements(imprint: Imprint, groups: list[Item]) -> list[Item]:
    heading = constant(sr.ContainerContentItem, standard.DCM.ImagingMeasurements, False, None, _CONTAINS)
    return [
        *_context(imprint.findings.modality),
        item(heading, ContentSequence=groups) if groups else heading,
    ]


@cache
def _context(modality: Modality) -> list[Item]:
    device = sr.DeviceObserverIdentifyingAttributes(derived_uid(NAME, VERSION), name=f"{NAME} {VERSION}")
    context = [
        *sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE),
        *sr.ObserverContext(standard.DCM.Device, device),
        sr.CodeContentItem(standard.DCM.ProcedureReported, codes.PROCEDURES[modality], _MODIFIES),
    ]
    return [encoded(member) for member in context]


def _in_words(imprint: Imprint, group: Group) -> Item:
    """Coordinates go under a number, where a viewer that prints the report does not stumble over them."""
    numbers = [_number(number) for number in group.numbers]
    if group.outline:
        numbers[0] = item(numbers[0], ContentSequence=[_coordinates(group.outline, "INFERRED FROM")])
    evaluations = [constant(sr.CodeContentItem, *pair, _CONTAINS) for pair in group.evaluations]
    return _group(imprint, group, "1501", [_site(group), *numbers, *evaluations])


def _drawn(imprint: Imprint, group: Group, outline: Outline) -> Item:
    """OHIF prints a group's numbers beside the outline, and its site as a bare code: hence the short form."""
    numbers = [
        _number(replace(number, concept=codes.briefly(number.concept))) for number in group.numbers[:2]
    ]
    numbers[0] = item(numbers[0], ContentSequence=[_site(group)])
    return _group(imprint, group, "1410", [_coordinates(outline, _CONTAINS), *numbers])


def _group(imprint: Imprint, group: Group, template: str, content: list[Item]) -> Item:
    tracking = constant(sr.UIDRefContentItem, standard.DCM.TrackingUniqueIdentifier, "0", _CONTEXT)
    members = [
        constant(sr.TextContentItem, standard.DCM.TrackingIdentifier, group.name, _CONTEXT),
        item(tracking, UID=imprint.tracking_uid(group.name)),
        *content,
        constant(sr.TextContentItem, standard.DCM.AlgorithmName, group.method, _MODIFIES),
        constant(sr.TextContentItem, standard.DCM.AlgorithmVersion, group.version, _MODIFIES),
        *([_text(standard.DCM.Comment, wording.standing(group.model))] if group.model else []),
    ]
    heading = constant(sr.ContainerContentItem, standard.DCM.MeasurementGroup, False, template, _CONTAINS)
    return item(heading, ContentSequence=members)


def _text(name: Code, *lines: str) -> Item:
    """A line may quote a series description, and control characters in that would make the report invalid."""
    value = "\r\n".join("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return item(constant(sr.TextContentItem, name, "", _CONTAINS), TextValue=value)


def _number(number: Number) -> Item:
    """Viewers print NumericValue, so that is rounded; FloatingPointValue holds every digit."""
    measured = item(
        MeasurementUnitsCodeSequence=[constant(sr.CodedConcept, *number.unit)],
        NumericValue=f"{round(number.value, 3 if abs(number.value) < 1 else 2):g}",
        FloatingPointValue=float(number.value),
    )
    name = constant(sr.CodedConcept, *number.concept)
    return item(
        RelationshipType=_CONTAINS,
        ValueType="NUM",
        ConceptNameCodeSequence=[name],
        MeasuredValueSequence=[measured],
    )


def _site(group: Group) -> Item:
    return constant(sr.FindingSite, standard.SCT.Breast, codes.LATERALITIES[group.side])


def _coordinates(outline: Outline, relationship: str) -> Item:
    image = constant(sr.ContentItem, "IMAGE", standard.DCM.OriginalSource, "SELECTED FROM")
    return item(
        constant(sr.ContentItem, "SCOORD", standard.DCM.ImageRegion, relationship),
        GraphicType="POLYLINE",
        GraphicData=outline.points,
        ContentSequence=[item(image, ReferencedSOPSequence=[reference(outline.frame)])],
    )
