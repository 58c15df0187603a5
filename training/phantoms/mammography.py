"""Phantom screening mammograms, and cohorts of them whose cancers follow a planted texture."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from engine.errors import InputError
from engine.mammography.findings import Projection
from engine.terms import Modality, Side
from training.phantoms.identity import EXAM_DAY, Visit, write
from training.phantoms.mammography_looks import (
    LOOKS,
    PROCESSED_BITS,
    RAW,
    RAW_BITS,
    lead_marker,
    stored_pixels,
)
from training.phantoms.mammography_tissue import Breast, project

SEEDS_PER_COHORT = 1_000_000
FIRST_SCREEN = date(2014, 1, 1)
FOLLOW_UP_END = date(2022, 12, 31)
_ORIENTATIONS = {
    (Side.RIGHT, Projection.CC): ["P", "L"],
    (Side.LEFT, Projection.CC): ["A", "R"],
    (Side.RIGHT, Projection.MLO): ["P", "FL"],
    (Side.LEFT, Projection.MLO): ["A", "FR"],
}
_VIEW_CODES = {
    Projection.CC: ("399162004", "cranio-caudal"),
    Projection.MLO: ("399368009", "medio-lateral oblique"),
}
_DAYS_TO_DIAGNOSIS = ((10, 90), (220, 700), (800, 2400))  # screen-detected, interval, long-term


def mammogram(
    seed: int,
    *,
    density: float | None = None,
    texture: float | None = None,
    look: str = "soft",
    spacing_mm: float = 2.0,
    age_years: int = 56,
    day: date = EXAM_DAY,
) -> list[Dataset]:
    """R CC, L CC, R MLO and L MLO of one woman, who is the same in every look and at every spacing.

    `density` (the dense share of the breast's area) and `texture` run from 0 to 1, and are drawn from the
    seed when not given. `look` is "raw" (For Processing) or one of `LOOKS` (For Presentation).
    """
    if look != RAW and look not in LOOKS:
        raise InputError(f"There is no phantom look {look!r}. Choose from {', '.join([RAW, *LOOKS])}.")
    breast = _draw_breast(seed, density, texture)
    visit = Visit(seed=seed, modality=Modality.MAMMOGRAPHY, age_years=age_years, day=day)
    views = []
    for number, (side, projection) in enumerate(_ORIENTATIONS, 1):
        rng, mirrored = np.random.default_rng([seed, number]), side is Side.RIGHT
        shadow = project(breast, projection, spacing_mm, rng)
        marker = lead_marker(f"{side.letter} {projection}", shadow.fat.shape, spacing_mm, mirrored)
        pixels = stored_pixels(shadow, look, marker, spacing_mm, rng)
        view = visit.header(
            _sop_class(look), series=number, instance=1, model=look.title(), variant=(breast, spacing_mm)
        )
        _describe_view(view, side, projection, breast)
        _add_pixels(view, pixels[:, :: -1 if mirrored else 1], look, spacing_mm)
        views.append(view)
    return views


@dataclass(frozen=True, kw_only=True)
class Woman:
    """One member of a phantom cohort, with the truth about her."""

    visit: Visit
    density: float
    texture: float
    clips: bool
    recalled: bool
    earlier_cancer: bool
    artefacts: bool
    diagnosis: tuple[date, Side] | None

    def mammogram(self, look: str = "soft", spacing_mm: float = 2.0) -> list[Dataset]:
        return mammogram(
            self.visit.seed,
            density=self.density,
            texture=self.texture,
            look=look,
            spacing_mm=spacing_mm,
            age_years=self.visit.age_years,
            day=self.visit.day,
        )

    def registry_row(self) -> dict[str, object]:
        diagnosis_date, diagnosis_side = self.diagnosis or ("", "")
        flags = ("recalled", "clips", "earlier_cancer", "artefacts")
        return {
            "patient_id": self.visit.patient_id,
            "accession_number": self.visit.accession_number,
            "exam_date": self.visit.day,
            "age": self.visit.age_years,
            "diagnosis_date": diagnosis_date,
            "diagnosis_side": diagnosis_side,
            "follow_up_end": FOLLOW_UP_END,
        } | {flag: "yes" if getattr(self, flag) else "no" for flag in flags}


def draw_cohort(women: int, seed: int, cancer_share: float = 0.3) -> list[Woman]:
    """Women whose cancers follow texture strongly, and density, age and clips weakly.

    The four are drawn independently. Cohorts of different seeds share no woman.
    """
    rng = np.random.default_rng([seed, women])
    texture, density = rng.uniform(0, 1, women), rng.uniform(0.05, 0.65, women)
    ages, clips = rng.integers(50, 70, women), rng.random(women) < 0.04
    liability = 12 * texture + 2 * density + 0.04 * ages + clips + rng.logistic(size=women)
    cancers = rng.permutation(np.argsort(-liability)[: round(cancer_share * women)])
    groups = {int(index): turn % len(_DAYS_TO_DIAGNOSIS) for turn, index in enumerate(cancers)}
    cohort = []
    for index in range(women):
        day = FIRST_SCREEN + timedelta(days=int(rng.integers(730)))
        diagnosis = None
        if index in groups:
            wait = timedelta(days=int(rng.integers(*_DAYS_TO_DIAGNOSIS[groups[index]])))
            diagnosis = day + wait, Side.LEFT if rng.random() < 0.5 else Side.RIGHT
        number = (seed + 1) * SEEDS_PER_COHORT + index
        cohort.append(
            Woman(
                visit=Visit(seed=number, modality=Modality.MAMMOGRAPHY, age_years=int(ages[index]), day=day),
                density=float(density[index]),
                texture=float(texture[index]),
                clips=bool(clips[index]),
                recalled=groups.get(index) == 0 or rng.random() < 0.02,
                earlier_cancer=rng.random() < 0.01,
                artefacts=rng.random() < 0.01,
                diagnosis=diagnosis,
            )
        )
    return cohort


def write_cohort(
    folder: Path,
    women: int,
    seed: int,
    *,
    cancer_share: float = 0.3,
    looks: Sequence[str] = ("soft",),
    spacing_mm: float = 2.0,
) -> Path:
    """Write `folder/dicom/<patient ID>/` and return the registry table. Women take the looks in turn."""
    if women < 1:
        raise InputError("A cohort needs at least one woman.")
    cohort = draw_cohort(women, seed, cancer_share)
    for index, woman in enumerate(cohort):
        views = woman.mammogram(looks[index % len(looks)], spacing_mm)
        write(views, folder / "dicom" / woman.visit.patient_id)
    rows = [woman.registry_row() for woman in cohort]
    table = folder / "cohort.csv"
    with table.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return table


def _draw_breast(seed: int, density: float | None, texture: float | None) -> Breast:
    size, drawn_density, drawn_texture, roundness = np.random.default_rng(seed).random(4).tolist()
    return Breast(
        density=0.05 + 0.6 * drawn_density if density is None else density,
        texture=drawn_texture if texture is None else texture,
        depth_mm=85 + 50 * size,
        half_height_mm=80 + 25 * size + 10 * roundness,
        thickness_mm=42 + 20 * size,
    )


def _sop_class(look: str) -> str:
    if look == RAW:
        return uid.DigitalMammographyXRayImageStorageForProcessing
    return uid.DigitalMammographyXRayImageStorageForPresentation


def _describe_view(view: Dataset, side: Side, projection: Projection, breast: Breast) -> None:
    view.SeriesDescription = f"{side.letter} {projection}"
    view.ImageLaterality, view.ViewPosition = side.letter, projection.value
    view.PatientOrientation = _ORIENTATIONS[side, projection]
    view.ViewCodeSequence = [_code(*_VIEW_CODES[projection])]
    view.ViewCodeSequence[0].ViewModifierCodeSequence = []
    view.AnatomicRegionSequence, view.OrganExposed = [_code("76752008", "Breast")], "BREAST"
    view.AcquisitionDate = view.StudyDate
    view.AcquisitionTime = view.ContentTime = f"090{view.SeriesNumber}00"
    view.BodyPartThickness = round(breast.thickness_mm)
    view.PositionerType, view.DetectorType, view.AcquisitionContextSequence = "MAMMOGRAPHIC", "DIRECT", []
    view.BreastImplantPresent = view.BurnedInAnnotation = "NO"


def _add_pixels(view: Dataset, pixels: np.ndarray, look: str, spacing_mm: float) -> None:
    raw = look == RAW
    air_is_highest = raw or LOOKS[look].monochrome1
    view.set_pixel_data(
        np.ascontiguousarray(pixels),
        "MONOCHROME1" if air_is_highest else "MONOCHROME2",
        RAW_BITS if raw else PROCESSED_BITS,
        generate_instance_uid=False,
    )
    view.ImageType = ["ORIGINAL" if raw else "DERIVED", "PRIMARY", ""]
    view.PresentationIntentType = "FOR PROCESSING" if raw else "FOR PRESENTATION"
    view.PresentationLUTShape = "INVERSE" if air_is_highest else "IDENTITY"
    view.PixelIntensityRelationship = "LIN" if raw else "LOG"
    view.PixelIntensityRelationshipSign = 1 if air_is_highest else -1
    view.RescaleIntercept, view.RescaleSlope, view.RescaleType = 0, 1, "US"
    view.ImagerPixelSpacing, view.LossyImageCompression = [f"{spacing_mm:g}"] * 2, "00"
    if not raw:
        view.WindowCenter, view.WindowWidth = 2 ** (PROCESSED_BITS - 1), 2**PROCESSED_BITS


def _code(value: str, meaning: str) -> Dataset:
    item = Dataset()
    item.CodeValue, item.CodingSchemeDesignator, item.CodeMeaning = value, "SCT", meaning
    return item
