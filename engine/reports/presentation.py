"""Presentation states, which carry the outlines to viewers that show no SEG."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from highdicom import pr
from highdicom.color import CIELabColor
from pydicom import Dataset
from pydicom.uid import GrayscaleSoftcopyPresentationStateStorage

from engine.mammography import headers
from engine.mammography.findings import ViewDensity
from engine.mri.findings import Breast, Frame
from engine.reports import colours, shapes, wording
from engine.reports.imprint import Imprint, Result, Slot
from engine.reports.items import Item, constant, decimals, encoded, item, reference, references_by_series
from engine.reports.options import ResultKind
from engine.study import numbers, text
from engine.terms import RESEARCH_MARK, Side

_SERIES = {Side.RIGHT: 18, Side.LEFT: 19}
_LAYER = "FINDINGS"
_POLYLINE = item(
    GraphicType="POLYLINE", GraphicAnnotationUnits="PIXEL", GraphicDimensions=2, GraphicFilled="N"
)
_MOST_OUTLINES = 40  # on one image; the smallest islands of dense tissue are left out


@dataclass(frozen=True)
class Drawing:
    label: str
    outlines: Sequence[shapes.Outline]  # on one frame


def presentation_states(imprint: Imprint) -> Iterator[Result]:
    """A series for each side, with a state for each view or one for the breast's MRI slices."""
    findings = imprint.findings
    for number, density in enumerate(findings.mammogram.views if findings.mammogram else (), 1):
        view = density.view
        yield _state(imprint, view.side, number, [Frame(view.instance)], [_dense_tissue(density)])
    for breast in wording.breasts(findings.mri) if findings.mri else ():
        if breast.regions:
            yield _state(imprint, breast.side, 1, breast.dynamic.frames, list(_regions(breast)))


def _dense_tissue(density: ViewDensity) -> Drawing:
    outlines = shapes.view_outlines(density.view, density.dense)[:_MOST_OUTLINES]
    return Drawing(f"Dense tissue {density.percent_density:.0f}%", outlines)


def _regions(breast: Breast) -> Iterator[Drawing]:
    for name, region in wording.named_regions(breast).items():
        for index in range(len(region.mask)):
            yield Drawing(name, shapes.region_outlines(breast.dynamic, region, index)[:_MOST_OUTLINES])


def _state(
    imprint: Imprint, side: Side, number: int, frames: Sequence[Frame], drawings: list[Drawing]
) -> Result:
    slot = Slot(ResultKind.PRESENTATION, _SERIES[side], f"Overlay, {side}", number)
    mark = f" ({RESEARCH_MARK})" if imprint.findings.research else ""
    annotations = [_annotation(drawing, mark) for drawing in drawings if drawing.outlines]
    return imprint.new(
        GrayscaleSoftcopyPresentationStateStorage,
        slot,
        imprint.dated("PresentationCreation"),
        _look(frames[len(frames) // 2]),
        item(GraphicAnnotationSequence=annotations) if annotations else {},
        Modality="PR",
        Laterality=side.letter,
        ContentLabel="FINDINGS",
        ContentDescription=imprint.description(slot.title),
        ContentCreatorName="",
        ReferencedSeriesSequence=references_by_series(
            (frame.instance for frame in frames), "ReferencedImageSequence"
        ),
        DisplayedAreaSelectionSequence=[_whole_image(frames[0])],
        GraphicLayerSequence=[constant(_layer)],
    )


def _layer() -> Dataset:
    return pr.GraphicLayer(_LAYER, 1, display_color=CIELabColor.from_rgb(*colours.FINDING))


def _annotation(drawing: Drawing, mark: str) -> Item:
    widest = drawing.outlines[0]
    label = item(
        UnformattedTextValue=drawing.label + mark,
        AnchorPoint=widest.points[widest.points[:, 1].argmin()],
        AnchorPointAnnotationUnits="PIXEL",
        AnchorPointVisibility="Y",
    )
    return item(
        ReferencedImageSequence=[reference(widest.frame)],
        GraphicLayer=_LAYER,
        GraphicObjectSequence=[
            item(_POLYLINE, NumberOfGraphicPoints=len(line.points), GraphicData=line.points)
            for line in drawing.outlines
        ],
        TextObjectSequence=[label],
    )


def _whole_image(frame: Frame) -> Item:
    spacing = headers.spacing(_macro(frame, "PixelMeasuresSequence"))
    return item(
        DisplayedAreaTopLeftHandCorner=[1, 1],
        DisplayedAreaBottomRightHandCorner=[frame.instance.header.Columns, frame.instance.header.Rows],
        PresentationSizeMode="SCALE TO FIT",
        PresentationPixelAspectRatio=[round(mm * 10_000) for mm in spacing.mm] if spacing else [1, 1],
    )


def _look(frame: Frame) -> Item:
    """A state replaces the image's own rescale, window and inversion, so it has to repeat them."""
    inverse = text(frame.instance.header, "PhotometricInterpretation") == "MONOCHROME1"
    look = item(PresentationLUTShape="INVERSE" if inverse else "IDENTITY")
    rescale, voi = _macro(frame, "PixelValueTransformationSequence"), _macro(frame, "FrameVOILUTSequence")
    slope, intercept = (numbers(rescale, keyword)[:1] for keyword in ("RescaleSlope", "RescaleIntercept"))
    if any(slope) and intercept:
        look = item(
            look, RescaleSlope=decimals(slope), RescaleIntercept=decimals(intercept), RescaleType="US"
        )
    centre, width = (numbers(voi, keyword)[:1] for keyword in ("WindowCenter", "WindowWidth"))
    if centre and width and width[0] >= 1:
        function = text(voi, "VOILUTFunction")
        window = item(
            WindowCenter=decimals(centre),
            WindowWidth=decimals(width),
            VOILUTFunction=function if function in ("SIGMOID", "LINEAR_EXACT") else "LINEAR",
        )
        return item(look, SoftcopyVOILUTSequence=[window])
    if table := next(headers.items(voi, "VOILUTSequence"), None):
        return item(look, SoftcopyVOILUTSequence=[item(VOILUTSequence=[encoded(table)])])
    return look


def _macro(frame: Frame, keyword: str) -> Dataset:
    """Where a frame's attributes are: in its own functional group, the shared one, or the header."""
    header = frame.instance.header
    own = list(headers.items(header, "PerFrameFunctionalGroupsSequence"))[(frame.number or 1) - 1 :][:1]
    groups = [*own, *headers.items(header, "SharedFunctionalGroupsSequence")]
    return next((macro for group in groups for macro in headers.items(group, keyword)), header)
