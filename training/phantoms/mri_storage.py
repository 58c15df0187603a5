"""The phases of a dynamic exam, phantom or real, as DICOM objects in each way that scanners store them."""

import zlib
from collections.abc import Mapping, Sequence
from datetime import datetime, time, timedelta
from enum import StrEnum
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import EnhancedMRImageStorage, MRImageStorage
from pydicom.valuerep import DSfloat

from engine.mri.findings import Grid
from training.phantoms.identity import Visit

SCANNER = "Phantom MR"
_ENHANCED = {
    "DeviceSerialNumber": "1",
    "SoftwareVersions": "1",
    "AcquisitionContextSequence": [],
    "AcquisitionDuration": 60.0,
    "ContentQualification": "RESEARCH",
    "ResonantNucleus": "1H",
    "KSpaceFiltering": "NONE",
    "MagneticFieldStrength": 1.5,
    "ApplicableSafetyStandardAgency": "IEC",
    "BurnedInAnnotation": "NO",
    "LossyImageCompression": "00",
    "PresentationLUTShape": "IDENTITY",
    "PulseSequenceName": "T1 3D",
    "EchoPulseSequence": "GRADIENT",
    "MultiPlanarExcitation": "NO",
    "PhaseContrast": "NO",
    "TimeOfFlightContrast": "NO",
    "SteadyStatePulseSequence": "NONE",
    "EchoPlanarPulseSequence": "NO",
    "SaturationRecovery": "NO",
    "OversamplingPhase": "NONE",
    "GeometryOfKSpaceTraversal": "RECTILINEAR",
    "RectilinearPhaseEncodeReordering": "LINEAR",
    "SegmentedKSpaceTraversal": "SINGLE",
    "CoverageOfKSpace": "FULL",
    "NumberOfKSpaceTrajectories": 1,
}
_ENHANCED_GROUPS: dict[str, dict[str, Any]] = {
    "MREchoSequence": {"EffectiveEchoTime": 2.0},
    "MRAveragesSequence": {"NumberOfAverages": 1},
    "PixelValueTransformationSequence": {"RescaleSlope": 1, "RescaleIntercept": 0, "RescaleType": "US"},
    "MRFOVGeometrySequence": {
        "InPlanePhaseEncodingDirection": "ROW",
        "MRAcquisitionFrequencyEncodingSteps": 128,
        "MRAcquisitionPhaseEncodingStepsInPlane": 128,
        "MRAcquisitionPhaseEncodingStepsOutOfPlane": 32,
        "PercentSampling": 100,
        "PercentPhaseFieldOfView": 100,
    },
    "MRImagingModifierSequence": {
        **dict.fromkeys(("MagnetizationTransfer", "Tagging"), "NONE"),
        "BloodSignalNulling": "NO",
        "TransmitterFrequency": 63.9,
        "PixelBandwidth": 400,
    },
    "MRModifierSequence": {
        **dict.fromkeys(
            ("InversionRecovery", "T2Preparation", "ParallelAcquisition", "PartialFourier"), "NO"
        ),
        **dict.fromkeys(("FlowCompensation", "SpectrallySelectedExcitation", "SpatialPresaturation"), "NONE"),
        "Spoiling": "RF",
    },
    "MRReceiveCoilSequence": {
        "ReceiveCoilName": "Surface",
        "ReceiveCoilManufacturerName": "",
        "ReceiveCoilType": "SURFACE",
        "QuadratureReceiveCoil": "NO",
    },
    "MRTransmitCoilSequence": {
        "TransmitCoilName": "Body",
        "TransmitCoilManufacturerName": "",
        "TransmitCoilType": "BODY",
    },
}


class Layout(StrEnum):
    SERIES_EACH = "a series for each phase"
    ONE_SERIES = "one series"
    PRE_AND_POSTS = "a pre series and a post series"
    ENHANCED = "one Enhanced MR object"
    ENHANCED_EACH = "an Enhanced MR object for each phase"


class Clock(StrEnum):
    """The one attribute, beside instance and series numbers, that tells the phases apart."""

    ACQUISITION_TIME = "AcquisitionTime"
    CONTENT_TIME = "ContentTime"
    TRIGGER_TIME = "TriggerTime"
    TEMPORAL_POSITION = "TemporalPositionIdentifier"
    NONE = "none"


def store(
    phases: Sequence[np.ndarray],
    grid: Grid,
    times_s: Sequence[float],
    visit: Visit,
    *,
    layout: Layout = Layout.SERIES_EACH,
    clock: Clock = Clock.ACQUISITION_TIME,
    series_number: int = 5,
    description: str = "T1 dynamic",
    fat_saturated: bool = True,
    start_time: time = time(9),
) -> list[Dataset]:
    """Objects phase by phase, then slice by slice. Other pixels give other UIDs."""
    start = datetime.combine(visit.day, start_time)
    variant = (str(layout), [zlib.crc32(phase.tobytes()) for phase in phases])

    def new_image(sop_class: str, offset: int, number: int, pixels: np.ndarray) -> Dataset:
        series = series_number + offset
        image = visit.header(sop_class, series=series, instance=number, model=SCANNER, variant=variant)
        del image.ContentDate, image.ContentTime
        image.SeriesDescription, image.MRAcquisitionType, image.PatientPosition = description, "3D", "FFP"
        image.FrameOfReferenceUID, image.PositionReferenceIndicator = visit.uid("frame of reference"), ""
        image.set_pixel_data(pixels.astype(np.uint16), "MONOCHROME2", 16, generate_instance_uid=False)
        return image

    numbers = list(range(len(phases)))
    groups = {
        Layout.ONE_SERIES: [numbers],
        Layout.ENHANCED: [numbers],
        Layout.PRE_AND_POSTS: [numbers[:1], numbers[1:]],
    }.get(layout, [[number] for number in numbers])
    objects = []
    for offset, group in enumerate(groups):
        frames = [(phase, index) for phase in group for index in range(grid.shape[0])]
        if layout in (Layout.ENHANCED, Layout.ENHANCED_EACH):
            image = new_image(EnhancedMRImageStorage, offset, 1, np.concatenate([phases[p] for p in group]))
            _describe_enhanced(image, grid, start, fat_saturated)
            image.PerFrameFunctionalGroupsSequence = [
                _frame(grid, index, phase, start + timedelta(seconds=times_s[phase]))
                for phase, index in frames
            ]
            objects.append(image)
            continue
        sequence = _classic(grid, fat_saturated)
        for number, (phase, index) in enumerate(frames, 1):
            image = new_image(MRImageStorage, offset, number, phases[phase][index])
            image.ImagePositionPatient = _position(grid, index)
            _fill(image, sequence | _stamp(clock, phase, start, times_s[phase]))
            objects.append(image)
    return objects


def _fill(dataset: Dataset, attributes: Mapping[str, object]) -> Dataset:
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def _item(**attributes: Any) -> Dataset:
    return _fill(Dataset(), attributes)


def _decimals(numbers: np.ndarray) -> list[DSfloat]:
    return [DSfloat(f"{number:.6f}") for number in numbers]


def _position(grid: Grid, index: int) -> list[DSfloat]:
    return _decimals(grid.to_lps_mm(np.array([index, 0, 0])))


def _orientation(grid: Grid) -> dict[str, Any]:
    directions = grid.affine[:3, :3] / grid.spacing_mm
    return {"ImageOrientationPatient": _decimals(directions[:, [2, 1]].T.ravel())}


def _measures(grid: Grid) -> dict[str, Any]:
    thickness, *spacing = _decimals(grid.spacing_mm)
    return {"PixelSpacing": spacing, "SliceThickness": thickness}


def _classic(grid: Grid, fat_saturated: bool) -> dict[str, Any]:
    return {
        **_orientation(grid),
        **_measures(grid),
        "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"],
        "Laterality": "",
        "ScanningSequence": "GR",
        "SequenceVariant": "SP",
        "ScanOptions": "FS" if fat_saturated else "",
        "RepetitionTime": 5,
        "EchoTime": 2,
        "EchoTrainLength": 1,
        "FlipAngle": 12,
    }


def _stamp(clock: Clock, phase: int, start: datetime, time_s: float) -> dict[str, Any]:
    moment = start + timedelta(seconds=time_s)
    day, hour = f"{moment:%Y%m%d}", f"{moment:%H%M%S.%f}"
    stamps: dict[Clock, dict[str, Any]] = {
        Clock.ACQUISITION_TIME: {"AcquisitionDate": day, clock: hour},
        Clock.CONTENT_TIME: {"ContentDate": day, clock: hour},
        Clock.TRIGGER_TIME: {clock: round(1000 * time_s)},
        Clock.TEMPORAL_POSITION: {clock: phase + 1},
    }
    return stamps.get(clock, {})


def _describe_enhanced(image: Dataset, grid: Grid, start: datetime, fat_saturated: bool) -> None:
    kind = ["ORIGINAL", "PRIMARY", "DYNAMIC", "NONE"]
    look = {
        "PixelPresentation": "MONOCHROME",
        "VolumetricProperties": "VOLUME",
        "VolumeBasedCalculationTechnique": "NONE",
        "ComplexImageComponent": "MAGNITUDE",
        "AcquisitionContrast": "T1",
    }
    breast = codes.SCT.Breast
    region = _item(CodeValue=breast.value, CodingSchemeDesignator="SCT", CodeMeaning=breast.meaning)
    organization = image.SeriesInstanceUID
    timing = _item(
        RepetitionTime=5,
        FlipAngle=12,
        EchoTrainLength=1,
        RFEchoTrainLength=0,
        GradientEchoTrainLength=1,
        OperatingModeSequence=[_item(OperatingModeType="RF", OperatingMode="IEC_NORMAL")],
        SpecificAbsorptionRateSequence=[
            _item(SpecificAbsorptionRateDefinition="IEC_WHOLE_BODY", SpecificAbsorptionRateValue=1.0)
        ],
    )
    _fill(image, look)
    image.ImageType = kind
    image.ContentDate, image.ContentTime = f"{start:%Y%m%d}", f"{start:%H%M%S}"
    image.AcquisitionDateTime = image.ContentDate + image.ContentTime
    _fill(image, _ENHANCED)
    image.SpectrallySelectedSuppression = "FAT" if fat_saturated else "NONE"
    image.DimensionOrganizationSequence = [_item(DimensionOrganizationUID=organization)]
    image.DimensionIndexSequence = [
        _item(
            DimensionOrganizationUID=organization,
            DimensionIndexPointer=pointer,
            FunctionalGroupPointer="FrameContentSequence",
        )
        for pointer in ("TemporalPositionIndex", "InStackPositionNumber")
    ]
    image.SharedFunctionalGroupsSequence = [
        _item(
            PixelMeasuresSequence=[_item(**_measures(grid))],
            PlaneOrientationSequence=[_item(**_orientation(grid))],
            FrameAnatomySequence=[_item(FrameLaterality="B", AnatomicRegionSequence=[region])],
            MRImageFrameTypeSequence=[_item(FrameType=kind, **look)],
            MRTimingAndRelatedParametersSequence=[timing],
            **{keyword: [_item(**attributes)] for keyword, attributes in _ENHANCED_GROUPS.items()},
        )
    ]


def _frame(grid: Grid, index: int, phase: int, moment: datetime) -> Dataset:
    content = _item(
        FrameAcquisitionDateTime=f"{moment:%Y%m%d%H%M%S.%f}",
        FrameReferenceDateTime=f"{moment:%Y%m%d%H%M%S.%f}",
        FrameAcquisitionDuration=60_000.0,
        StackID="1",
        InStackPositionNumber=index + 1,
        TemporalPositionIndex=phase + 1,
        DimensionIndexValues=[phase + 1, index + 1],
    )
    position = _item(ImagePositionPatient=_position(grid, index))
    return _item(FrameContentSequence=[content], PlanePositionSequence=[position])
