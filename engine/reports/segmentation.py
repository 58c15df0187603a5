"""Binary segmentations on the stored pixels of their source images.

highdicom's Segmentation class checks and copies a full array for every segment, and needs source headers
that are complete. Here its modules are joined directly, and only the frames that hold something are made.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code
from pydicom.uid import SegmentationStorage
from pydicom.valuerep import format_number_as_ds

from engine.mammography.findings import Mammogram, ViewDensity
from engine.mri.findings import Breast, Dynamic, Frame, Mri, Region
from engine.mri.scores import BAND_EDGES, MriScores
from engine.reports import codes, colours, shapes, wording
from engine.reports.imprint import Imprint, Series, item, reference, references_by_series
from engine.reports.options import ReportOptions
from engine.study import numbers, text, values
from engine.terms import Side
from engine.version import NAME, VERSION

_FIRST_PLACE = 4
_LATERAL_BREASTS = {Side.LEFT: standard.SCT.LeftBreast, Side.RIGHT: standard.SCT.RightBreast}


@dataclass(frozen=True, kw_only=True, eq=False)
class Segment:
    name: str
    side: Side
    category: Code = standard.SCT.Tissue
    kind: Code
    method: str
    version: str = VERSION
    colour: colours.Colour = colours.FINDING
    planes: Mapping[int, np.ndarray]  # whole frames, by their index among the source's


def segmentations(imprint: Imprint, options: ReportOptions) -> Iterator[Dataset]:
    findings = imprint.findings
    if findings.mammogram:
        yield from _of_mammogram(imprint, findings.mammogram, options)
    if findings.mri:
        yield from _of_mri(imprint, findings.mri, findings.mri_scores)


def _of_mammogram(imprint: Imprint, mammogram: Mammogram, options: ReportOptions) -> Iterator[Dataset]:
    """OHIF opens the last SEG of a series on the first image of its source series, so that view goes last."""
    views = sorted(
        mammogram.views, key=lambda density: numbers(density.view.instance.header, "InstanceNumber")
    )
    for index, density in enumerate(views):
        if options.series_per_view:
            series = Series(_FIRST_PLACE + index, shapes.dense_tissue_name(density.view))
            dataset = imprint.new(SegmentationStorage, "SEG", series)
        else:
            series = Series(_FIRST_PLACE, "Dense tissue")
            dataset = imprint.new(SegmentationStorage, "SEG", series, len(views) - index)
        _add_frames(
            imprint, dataset, [_dense_tissue(density, mammogram.method)], [Frame(density.view.instance)]
        )
        _add_flat_geometry(dataset, density.view.instance.header, options)
        yield dataset


def _dense_tissue(density: ViewDensity, method: str) -> Segment:
    view = density.view
    return Segment(
        name=shapes.dense_tissue_name(view),
        side=view.side,
        kind=standard.SCT.Parenchyma,
        method=method,
        planes={0: view.placement.mask_to_stored(density.dense)},
    )


def _add_flat_geometry(dataset: Dataset, source: Dataset, options: ReportOptions) -> None:
    orientation = values(source, "PatientOrientation")
    dataset.PatientOrientation = list(orientation) if len(orientation) == 2 else ""
    shared = dataset.SharedFunctionalGroupsSequence[0]
    spacing_mm = numbers(source, "PixelSpacing") or numbers(source, "ImagerPixelSpacing")
    if len(spacing_mm) == 2 and min(spacing_mm) > 0:
        shared.PixelMeasuresSequence = [item(PixelSpacing=_decimals(spacing_mm), SliceThickness="1")]
    if options.placeholder_orientation:
        shared.PlaneOrientationSequence = [item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])]


def _of_mri(imprint: Imprint, mri: Mri, scores: MriScores | None) -> Iterator[Dataset]:
    """One SEG of regions for each stack of slices, and one of the model's heat map."""
    stacks: dict[tuple[str, Dynamic], list[Segment]] = {}
    for breast in wording.breasts(mri):
        for name, region in wording.named_regions(breast).items():
            stacks.setdefault(("Regions", breast.dynamic), []).append(_region(name, region, breast))
        if scores and breast.side in scores.breasts:
            for band in _bands(breast, scores):
                stacks.setdefault(("Heat map", breast.dynamic), []).append(band)
    for place, ((title, dynamic), segments) in enumerate(stacks.items(), _FIRST_PLACE):
        sides = {segment.side for segment in segments}
        series = Series(place, f"{title}, {sides.pop()}" if len(sides) == 1 else title)
        dataset = imprint.new(SegmentationStorage, "SEG", series)
        slices = _add_frames(imprint, dataset, segments, dynamic.frames)
        _add_volume_geometry(imprint, dataset, dynamic, slices)
        yield dataset


def _region(name: str, region: Region, breast: Breast) -> Segment:
    frames = np.zeros((len(region.mask), *breast.dynamic.grid.shape[1:]), bool)
    frames[:, region.box[1], region.box[2]] = region.mask
    return Segment(
        name=f"Region {name}",
        side=breast.side,
        category=standard.SCT.MorphologicallyAbnormalStructure,
        kind=codes.ENHANCING_LESION,
        method=region.method,
        planes=dict(enumerate(frames, region.box[0].start)),
    )


def _bands(breast: Breast, scores: MriScores) -> Iterator[Segment]:
    bands = scores.breasts[breast.side].bands
    highest = bands.max(axis=(1, 2))
    for level, (low, high) in enumerate(zip(BAND_EDGES, (*BAND_EDGES[1:], 1), strict=True), 1):
        candidates = ((int(index), bands[index] == level) for index in np.flatnonzero(highest >= level))
        if planes := {index: plane for index, plane in candidates if plane.any()}:
            yield Segment(
                name=f"Score {low:g} to {high:g}, {breast.side}",
                side=breast.side,
                kind=codes.SCORE_BAND,
                method=scores.model.name,
                version=scores.model.version,
                colour=colours.BANDS[level - 1],
                planes=planes,
            )


def _add_volume_geometry(imprint: Imprint, dataset: Dataset, dynamic: Dynamic, slices: list[int]) -> None:
    grid = dynamic.grid
    spacing_mm = grid.spacing_mm
    _, down, across = (grid.affine[:3, :3] / spacing_mm).T
    source = dynamic.frames[0].instance.header
    dataset.FrameOfReferenceUID = text(source, "FrameOfReferenceUID") or imprint.uid("frame of reference")
    dataset.PositionReferenceIndicator = ""
    dataset.DimensionIndexSequence.append(
        _dimension(imprint, "ImagePositionPatient", "PlanePositionSequence")
    )
    shared = dataset.SharedFunctionalGroupsSequence[0]
    shared.PlaneOrientationSequence = [item(ImageOrientationPatient=_decimals([*across, *down]))]
    between_mm, *in_plane_mm = _decimals(spacing_mm)
    shared.PixelMeasuresSequence = [
        item(PixelSpacing=in_plane_mm, SliceThickness=between_mm, SpacingBetweenSlices=between_mm)
    ]
    ranks = {index: rank for rank, index in enumerate(sorted(set(slices)), 1)}
    for groups, index in zip(dataset.PerFrameFunctionalGroupsSequence, slices, strict=True):
        position_mm = grid.to_lps_mm(np.array([index, 0, 0]))
        groups.PlanePositionSequence = [item(ImagePositionPatient=_decimals(position_mm))]
        content = groups.FrameContentSequence[0]
        content.DimensionIndexValues = [content.DimensionIndexValues, ranks[index]]


def _add_frames(
    imprint: Imprint, dataset: Dataset, segments: Sequence[Segment], sources: Sequence[Frame]
) -> list[int]:
    """Everything but the geometry. Returns each frame's index among the sources."""
    frames = {(n, index): plane for n, s in enumerate(segments, 1) for index, plane in s.planes.items()}
    rows, columns = next(iter(frames.values())).shape
    # Orthanc serves no frame of a SEG whose bits fill an odd number of bytes; empty frames make it even.
    spare = ((n, index) for n in range(1, len(segments) + 1) for index in range(len(sources)))
    for key in spare:
        if -(-rows * columns * len(frames) // 8) % 2 == 0:
            break
        frames.setdefault(key, np.zeros((rows, columns), bool))
    order = sorted(frames)
    lossy = text(sources[0].instance.header, "LossyImageCompression") == "01"
    dataset.update(
        item(
            ImageType=["DERIVED", "PRIMARY"],
            ContentLabel="FINDINGS",
            ContentDescription=dataset.SeriesDescription,
            ContentCreatorName="",
            SegmentationType="BINARY",
            SegmentSequence=[_description(imprint, n, segment) for n, segment in enumerate(segments, 1)],
            ReferencedSeriesSequence=references_by_series(
                (source.instance for source in sources), "ReferencedInstanceSequence"
            ),
            DimensionOrganizationSequence=[item(DimensionOrganizationUID=imprint.uid("dimensions"))],
            DimensionIndexSequence=[
                _dimension(imprint, "ReferencedSegmentNumber", "SegmentIdentificationSequence")
            ],
            SharedFunctionalGroupsSequence=[Dataset()],
            PerFrameFunctionalGroupsSequence=[_frame_groups(n, sources[index]) for n, index in order],
            NumberOfFrames=len(order),
            Rows=rows,
            Columns=columns,
            SamplesPerPixel=1,
            PhotometricInterpretation="MONOCHROME2",
            PixelRepresentation=0,
            BitsAllocated=1,
            BitsStored=1,
            HighBit=0,
            LossyImageCompression="01" if lossy else "00",
        )
    )
    dataset.add_new("PixelData", "OB", _packed([frames[key] for key in order]))
    return [index for _, index in order]


def _packed(planes: Sequence[np.ndarray]) -> bytes:
    """Frames follow each other bit by bit, and any eight of them end on a whole byte."""
    step = 8 if planes[0].size % 8 and len(planes) > 1 else 1
    runs = (
        np.stack(planes[at : at + step]) if step > 1 else planes[at] for at in range(0, len(planes), step)
    )
    return b"".join(np.packbits(run, bitorder="little").tobytes() for run in runs)


def _description(imprint: Imprint, number: int, segment: Segment) -> Dataset:
    method = hd.AlgorithmIdentificationSequence(
        segment.method[:64], standard.DCM.ArtificialIntelligence, segment.version, source=NAME
    )
    return hd.seg.SegmentDescription(
        segment_number=number,
        segment_label=segment.name,
        segmented_property_category=segment.category,
        segmented_property_type=segment.kind,
        algorithm_type="AUTOMATIC",
        algorithm_identification=method,
        tracking_id=segment.name,
        tracking_uid=imprint.tracking_uid(segment.name),
        anatomic_regions=[_LATERAL_BREASTS[segment.side]],
        display_color=hd.color.CIELabColor.from_rgb(*segment.colour),
    )


def _frame_groups(segment_number: int, source: Frame) -> Dataset:
    image = reference(source)
    image.SpatialLocationsPreserved = "YES"
    image.PurposeOfReferenceCodeSequence = [_PURPOSE]
    return item(
        DerivationImageSequence=[item(SourceImageSequence=[image], DerivationCodeSequence=[_DERIVATION])],
        FrameContentSequence=[item(DimensionIndexValues=segment_number)],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment_number)],
    )


def _dimension(imprint: Imprint, keyword: str, group: str) -> Dataset:
    return item(
        DimensionOrganizationUID=imprint.uid("dimensions"),
        DimensionIndexPointer=tag_for_keyword(keyword),
        FunctionalGroupPointer=tag_for_keyword(group),
    )


def _decimals(found: Sequence[float] | np.ndarray) -> list[str]:
    return [format_number_as_ds(round(float(number), 8)) for number in found]


_PURPOSE = hd.sr.CodedConcept.from_code(standard.DCM.SourceImageForImageProcessingOperation)
_DERIVATION = hd.sr.CodedConcept("113076", "DCM", "Segmentation")
