"""Binary segmentations on the stored pixels of their source images.

highdicom describes the segments. Its Segmentation class would check and copy a full array for each of
them, and needs complete source headers, so the frames are joined here: only those that hold something.
"""

import re
from collections.abc import Iterator, Sequence

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes as standard
from pydicom.uid import SegmentationStorage

from engine.mammography import headers
from engine.mammography.findings import Mammogram
from engine.mri.findings import Dynamic, Frame
from engine.reports import codes, segments
from engine.reports.imprint import Imprint, Result, Slot
from engine.reports.items import Item, constant, decimals, item, reference, references_by_series
from engine.reports.options import ReportOptions, ResultKind
from engine.reports.segments import Label, Segment
from engine.study import numbers, text
from engine.version import NAME

_SEG, _FIRST_SERIES = ResultKind.SEGMENTATION, 4
_ORIENTATION = r"[APRLHF]{1,3}\\[APRLHF]{1,3}"
_BY_SEGMENT = ("ReferencedSegmentNumber", "SegmentIdentificationSequence")
_BY_POSITION = ("ImagePositionPatient", "PlanePositionSequence")
_BINARY_IMAGE = item(
    Modality="SEG",
    ImageType=["DERIVED", "PRIMARY"],
    ContentLabel="FINDINGS",
    ContentCreatorName="",
    SegmentationType="BINARY",
    SamplesPerPixel=1,
    PhotometricInterpretation="MONOCHROME2",
    PixelRepresentation=0,
    BitsAllocated=1,
    BitsStored=1,
    HighBit=0,
)
_Frames = dict[tuple[int, int], np.ndarray]  # by segment number and index among the source's frames


def segmentations(imprint: Imprint, options: ReportOptions) -> Iterator[Result]:
    findings = imprint.findings
    if findings.mammogram:
        yield from _of_views(imprint, findings.mammogram, options)
    if findings.mri:
        stacks = segments.of_mri(findings.mri, findings.mri_scores)
        for series, ((title, dynamic), held) in enumerate(stacks.items(), _FIRST_SERIES):
            sides = {segment.label.side for segment in held}
            slot = Slot(_SEG, series, f"{title}, {sides.pop()}" if len(sides) == 1 else title)
            yield _of_stack(imprint, slot, held, dynamic)


def _of_views(imprint: Imprint, mammogram: Mammogram, options: ReportOptions) -> Iterator[Result]:
    """OHIF opens the last SEG of a series on the first image of its source series, so that view goes last."""
    views = sorted(mammogram.views, key=lambda found: numbers(found.view.instance.header, "InstanceNumber"))
    for index, density in enumerate(views):
        segment, source = segments.dense_tissue(density, mammogram.method), Frame(density.view.instance)
        if options.series_per_view:
            slot = Slot(_SEG, _FIRST_SERIES + index, segment.label.name)
        else:
            slot = Slot(_SEG, _FIRST_SERIES, "Dense tissue", len(views) - index)
        orientation = text(source.instance.header, "PatientOrientation")
        geometry = item(
            PatientOrientation=orientation if re.fullmatch(_ORIENTATION, orientation) else "",
            DimensionIndexSequence=[_dimension(imprint, *_BY_SEGMENT)],
            SharedFunctionalGroupsSequence=[_flat_geometry(source.instance.header, options)],
            PerFrameFunctionalGroupsSequence=[_frame_groups(source, 1)],
        )
        yield _object(imprint, slot, [segment], [source], _frames([segment], 1), geometry)


def _flat_geometry(source: Dataset, options: ReportOptions) -> Item:
    """The thickness is nominal: OHIF crashes on a SEG without pixel measures."""
    spacing = headers.spacing(source)
    measures = item(item(PixelSpacing=decimals(spacing.mm)) if spacing else {}, SliceThickness=1)
    placeholder = item(PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])])
    return item(placeholder if options.placeholder_orientation else {}, PixelMeasuresSequence=[measures])


def _of_stack(imprint: Imprint, slot: Slot, held: Sequence[Segment], dynamic: Dynamic) -> Result:
    grid, frames = dynamic.grid, _frames(held, len(dynamic.frames))
    _, down, across = (grid.affine[:3, :3] / grid.spacing_mm).T
    between_mm, *in_plane_mm = decimals(grid.spacing_mm)
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=decimals([*across, *down]))],
        PixelMeasuresSequence=[
            item(PixelSpacing=in_plane_mm, SliceThickness=between_mm, SpacingBetweenSlices=between_mm)
        ],
    )
    ranks = {index: rank for rank, index in enumerate(sorted({index for _, index in frames}), 1)}
    per_frame = [
        item(
            _frame_groups(dynamic.frames[index], number, ranks[index]),
            PlanePositionSequence=[
                item(ImagePositionPatient=decimals(grid.to_lps_mm(np.array([index, 0, 0]))))
            ],
        )
        for number, index in frames
    ]
    source = dynamic.frames[0].instance.header
    geometry = item(
        FrameOfReferenceUID=text(source, "FrameOfReferenceUID") or imprint.uid("frame of reference"),
        PositionReferenceIndicator="",
        DimensionIndexSequence=[_dimension(imprint, *_BY_SEGMENT), _dimension(imprint, *_BY_POSITION)],
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=per_frame,
    )
    return _object(imprint, slot, held, dynamic.frames, frames, geometry)


def _frames(held: Sequence[Segment], source_count: int) -> _Frames:
    """OHIF cannot load a SEG whose bits fill an odd number of bytes: empty frames make the number even."""
    frames = {
        (n, index): plane for n, segment in enumerate(held, 1) for index, plane in segment.planes.items()
    }
    empty = np.zeros(next(iter(frames.values())).shape, bool)
    for spare in ((n, index) for n in range(1, len(held) + 1) for index in range(source_count)):
        if (empty.size * len(frames) + 7) // 8 % 2 == 0:
            break
        frames.setdefault(spare, empty)
    return {key: frames[key] for key in sorted(frames)}


def _object(
    imprint: Imprint,
    slot: Slot,
    held: Sequence[Segment],
    sources: Sequence[Frame],
    frames: _Frames,
    geometry: Item,
) -> Result:
    planes = list(frames.values())
    lossy = text(sources[0].instance.header, "LossyImageCompression") == "01"
    return imprint.new(
        SegmentationStorage,
        slot,
        imprint.dated("Content"),
        _BINARY_IMAGE,
        geometry,
        ContentDescription=imprint.description(held[0].label.name if len(held) == 1 else slot.title),
        SegmentSequence=[
            item(
                constant(_description, n, segment.label), TrackingUID=imprint.tracking_uid(segment.label.name)
            )
            for n, segment in enumerate(held, 1)
        ],
        ReferencedSeriesSequence=references_by_series(
            (frame.instance for frame in sources), "ReferencedInstanceSequence"
        ),
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=imprint.uid("dimensions"))],
        LossyImageCompression="01" if lossy else "00",
        NumberOfFrames=len(planes),
        Rows=planes[0].shape[0],
        Columns=planes[0].shape[1],
        PixelData=_packed(planes),
    )


def _packed(planes: Sequence[np.ndarray]) -> bytes:
    """Frames follow each other bit by bit, and any eight of them end on a whole byte."""
    runs = (planes[start : start + 8] for start in range(0, len(planes), 8))
    return b"".join(np.packbits(run if len(run) > 1 else run[0], bitorder="little").tobytes() for run in runs)


def _description(number: int, label: Label) -> Dataset:
    family = standard.DCM.ArtificialIntelligence
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=label.name,
        segmented_property_category=label.category,
        segmented_property_type=label.kind,
        algorithm_type="AUTOMATIC",
        algorithm_identification=hd.AlgorithmIdentificationSequence(
            _short_name(label.method), family, label.version, NAME
        ),
        tracking_id=label.name,
        tracking_uid="0",
        anatomic_regions=[codes.BREASTS[label.side]],
        display_color=hd.color.CIELabColor.from_rgb(*label.colour),
    )


def _short_name(method: str) -> str:
    """Its first clause, within the 64 bytes that the attribute holds."""
    return method.replace("\\", "/").partition(",")[0].encode()[:64].decode(errors="ignore")


def _frame_groups(source: Frame, segment_number: int, *position_rank: int) -> Item:
    purpose = constant(hd.sr.CodedConcept, *standard.DCM.SourceImageForImageProcessingOperation)
    image = item(reference(source), SpatialLocationsPreserved="YES", PurposeOfReferenceCodeSequence=[purpose])
    derivation = constant(hd.sr.CodedConcept, "113076", "DCM", "Segmentation")
    return item(
        DerivationImageSequence=[item(SourceImageSequence=[image], DerivationCodeSequence=[derivation])],
        FrameContentSequence=[item(DimensionIndexValues=[segment_number, *position_rank])],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment_number)],
    )


def _dimension(imprint: Imprint, keyword: str, group: str) -> Item:
    return item(
        DimensionOrganizationUID=imprint.uid("dimensions"),
        DimensionIndexPointer=keyword,
        FunctionalGroupPointer=group,
    )
