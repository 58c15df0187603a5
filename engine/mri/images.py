"""Each slice's tags, read once, whether it is an object of its own or a frame of an Enhanced MR object."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset
from pydicom.valuerep import DT, TM

from engine.mri import sequences
from engine.mri.findings import Frame
from engine.study import Instance, numbers, text

_GROUPS = (
    "PixelMeasuresSequence",
    "PlaneOrientationSequence",
    "PlanePositionSequence",
    "PixelValueTransformationSequence",
    "FrameContentSequence",
    "MRImageFrameTypeSequence",
    "MRTimingAndRelatedParametersSequence",
    "MREchoSequence",
    "UnassignedSharedConvertedAttributesSequence",
    "UnassignedPerFrameConvertedAttributesSequence",
)


@dataclass(frozen=True, kw_only=True)
class Matrix:
    shape: tuple[int, int]
    spacing_mm: tuple[float, ...]  # between rows, then between columns
    orientation: tuple[float, ...]

    @property
    def directions(self) -> np.ndarray:
        """Unit vectors across slices, down a column and along a row."""
        along, down = np.reshape(self.orientation, (2, 3))
        return np.array([np.cross(along, down), down, along])

    def matches(self, other: "Matrix") -> bool:
        ours, theirs = self.spacing_mm + self.orientation, other.spacing_mm + other.orientation
        return self.shape == other.shape and all(abs(a - b) < 2e-3 for a, b in zip(ours, theirs, strict=True))


@dataclass(frozen=True, kw_only=True)
class Weighting:
    """What must agree for two images to be subtracted."""

    timing: tuple[float, float, float]  # repetition time, echo time and flip angle; 0 when not recorded
    dixon_part: str
    fat_setting: bool | None

    def matches(self, other: "Weighting") -> bool:
        pairs = zip(self.timing, other.timing, strict=True)
        same_fat = (self.dixon_part, self.fat_setting) == (other.dixon_part, other.fat_setting)
        return same_fat and all(abs(a - b) <= 0.1 * max(a, b) for a, b in pairs)


@dataclass(frozen=True, kw_only=True, eq=False)
class Image:
    frame: Frame
    matrix: Matrix
    weighting: Weighting
    position_mm: tuple[float, ...]
    derived: bool
    rescale: tuple[float, float]  # slope and intercept
    series_number: float | None
    number: float | None
    temporal_index: float | None
    acquired_s: float | None  # time of day
    trigger_s: float | None
    content_s: float | None  # time of day

    @property
    def header(self) -> Dataset:
        return self.frame.instance.header

    @property
    def series_uid(self) -> str:
        return self.frame.instance.series_uid


def frame_headers(instance: Instance) -> Iterator[tuple[Frame, Dataset]]:
    """A header for each slice, with its functional groups' attributes at the top level."""
    header = instance.header
    if not (per_frame := header.get("PerFrameFunctionalGroupsSequence")):
        yield Frame(instance), header
        return
    shared = _flattened(header, (header.get("SharedFunctionalGroupsSequence") or [Dataset()])[0])
    for number, groups in enumerate(per_frame, 1):
        yield Frame(instance, number), _flattened(shared, groups)


def read_image(frame: Frame, header: Dataset) -> Image | None:
    """None when the header does not say where the pixels lie: geometry is never defaulted."""
    position, orientation = (
        numbers(header, "ImagePositionPatient"),
        numbers(header, "ImageOrientationPatient"),
    )
    spacing, shape = numbers(header, "PixelSpacing"), numbers(header, "Rows") + numbers(header, "Columns")
    if (len(position), len(orientation), len(spacing), len(shape)) != (3, 6, 2, 2):
        return None
    if min(spacing + shape) <= 0 or not _orthonormal(orientation):
        return None
    repetition_ms, flip_deg = _first(header, "RepetitionTime") or 0, _first(header, "FlipAngle") or 0
    trigger_ms = _first(header, "TriggerTime")
    return Image(
        frame=frame,
        matrix=Matrix(shape=(int(shape[0]), int(shape[1])), spacing_mm=spacing, orientation=orientation),
        weighting=Weighting(
            timing=(repetition_ms, sequences.echo_time_ms(header), flip_deg),
            dixon_part=sequences.dixon_part(header),
            fat_setting=sequences.fat_setting(header),
        ),
        position_mm=position,
        derived=sequences.frame_type(header).startswith("DERIVED"),
        rescale=(_first(header, "RescaleSlope") or 1.0, _first(header, "RescaleIntercept") or 0.0),
        series_number=_first(header, "SeriesNumber"),
        number=None if frame.number else _first(header, "InstanceNumber"),
        temporal_index=_first(header, "TemporalPositionIndex", "TemporalPositionIdentifier"),
        acquired_s=_time_of_day_s(
            header, "FrameAcquisitionDateTime", "AcquisitionTime", "AcquisitionDateTime"
        ),
        trigger_s=None if trigger_ms is None else trigger_ms / 1000,
        content_s=_time_of_day_s(header, "ContentTime"),
    )


def _flattened(header: Dataset, groups: Dataset) -> Dataset:
    elements = dict(header.items())
    for keyword in _GROUPS:
        for item in groups.get(keyword) or ():
            elements.update(item.items())
    return Dataset(elements)


def _orthonormal(orientation: tuple[float, ...]) -> bool:
    a, b, c, d, e, f = orientation
    errors = (a * a + b * b + c * c - 1, d * d + e * e + f * f - 1, a * d + b * e + c * f)
    return max(map(abs, errors)) < 0.01


def _first(header: Dataset, *keywords: str) -> float | None:
    return next((number for keyword in keywords for number in numbers(header, keyword)), None)


def _time_of_day_s(header: Dataset, *keywords: str) -> float | None:
    """Dates are ignored: anonymisers and some scanners do not move them on at midnight."""
    for keyword in keywords:
        if written := text(header, keyword):
            try:
                time = DT(written) if "Date" in keyword else TM(written.replace(":", ""))
            except ValueError:
                continue
            return 3600 * time.hour + 60 * time.minute + time.second + time.microsecond / 1e6
    return None
