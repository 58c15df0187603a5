"""A cohort of MRI phantoms, with its table and outlines, as `breastrisk train mri` takes it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import SimpleITK as sitk

from engine.mri.findings import Grid
from engine.mri.grids import as_image
from engine.terms import Modality, Side
from training.phantoms.identity import EXAM_DAY, Visit, write
from training.phantoms.mri import Lesion, Scan, field_of_view, scan
from training.progress import track

TABLE_FILE, IMAGES_FOLDER = "cohort.csv", "images"
SPACING_MM = (4.0, 2.0, 2.0)
TIMES_S = (0, 90, 270)
_BIOPSY_AFTER, _FOLLOWED_FOR = timedelta(days=10), timedelta(days=3 * 365 + 30)
_COLUMNS = [
    "patient_id",
    "accession_number",
    "exam_date",
    "side",
    "birads",
    "biopsy_result",
    "biopsy_date",
    "follow_up_end",
    "outline",
    "age",
    "relatives_with_cancer",
    "hispanic",
    "race",
]


@dataclass(frozen=True)
class Story:
    """One woman's lesions and exams. Only the last exam finds anything to biopsy."""

    seed: int
    age_years: int
    lesions: tuple[Lesion, ...]  # a cancer comes first
    years: tuple[int, ...]

    def visit(self, year: int) -> Visit:
        day = EXAM_DAY + timedelta(days=365 * year)
        return Visit(seed=self.seed, modality=Modality.MRI, age_years=self.age_years + year, day=day)

    def scan(self, year: int, grid: Grid) -> Scan:
        age_years = self.age_years + year
        return scan(
            self.seed, lesions=self.lesions, year=year, age_years=age_years, grid=grid, times_s=TIMES_S
        )


def stories(women: int, seed: int) -> Iterator[Story]:
    """Of every five women, one comes once with a cancer, two are screened twice and stay healthy,
    one has a speck that is a cancer a year later, and one comes once with a cancer or a benign lump."""
    for number in range(women):
        rng = np.random.default_rng([seed, number])
        side, either = (list(Side)[index] for index in rng.integers(2, size=2))
        cancer = Lesion(side, rng.uniform(10, 24))
        speck = Lesion(side, rng.uniform(5, 8), growth_mm_per_year=rng.uniform(5, 10))
        lump = Lesion(either, rng.uniform(5, 16), malignant=False)
        lesions = [(cancer,), (speck,), (), (cancer,) if number % 10 == 3 else (), ()][number % 5]
        once = number % 5 in (0, 3)
        has_lump = rng.random() < 0.5 or (once and not lesions)
        age_years = int(rng.integers(32, 70))
        yield Story(
            seed * 100_000 + number, age_years, (*lesions, *[lump] * has_lump), (0,) if once else (0, 1)
        )


def write_cohort(
    folder: Path,
    women: int,
    seed: int = 0,
    *,
    spacing_mm: tuple[float, float, float] = SPACING_MM,
    second_year_images: bool = True,
) -> Path:
    """Write images, single-slice outlines and the table, and give the table's path.

    Without `second_year_images`, those exams have only their rows, which still give the first year's labels.
    """
    grid = field_of_view(spacing_mm=spacing_mm)
    rows: list[dict[str, Any]] = []
    for story in track(stories(women, seed), "Making phantoms", women):
        for year in story.years:
            visit = story.visit(year)
            exam = {side: _row(story, year, side) for side in Side}
            if year == 0 or second_year_images:
                scanned = story.scan(year, grid)
                write(scanned.datasets(), folder / IMAGES_FOLDER / visit.patient_id / f"{visit.day}")
                for row in exam.values():
                    if row.get("biopsy_result") == "malignant":
                        row["outline"] = f"outlines/{visit.accession_number}.nii.gz"
                        write_outline(_largest_slice(scanned.lesion_masks[0]), grid, folder / row["outline"])
            rows += exam.values()
    pd.DataFrame(rows, columns=_COLUMNS).convert_dtypes().to_csv(folder / TABLE_FILE, index=False)
    return folder / TABLE_FILE


def write_outline(mask: np.ndarray, grid: Grid, path: Path) -> None:
    """As NIfTI."""
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(as_image(mask.astype(np.uint8), grid.affine), str(path))


def _largest_slice(mask: np.ndarray) -> np.ndarray:
    return mask & (np.arange(len(mask)) == mask.sum(axis=(1, 2)).argmax())[:, None, None]


def _row(story: Story, year: int, side: Side) -> dict[str, Any]:
    visit, rng = story.visit(year), np.random.default_rng(story.seed)
    lesions = [lesion for lesion in story.lesions if lesion.side is side]
    row = {
        "patient_id": visit.patient_id,
        "accession_number": visit.accession_number,
        "exam_date": visit.day,
        "side": side,
        "birads": 2 if lesions else 1,
        "follow_up_end": story.visit(0).day + _FOLLOWED_FOR,
        "age": visit.age_years,
        "relatives_with_cancer": rng.binomial(2, 0.15),
        "hispanic": rng.choice(["no", "yes", ""], p=[0.7, 0.1, 0.2]),
        "race": rng.choice(["white", "black", "asian", ""], p=[0.5, 0.15, 0.15, 0.2]),
    }
    if lesions and year == story.years[-1] and (lesions[0].malignant or len(story.years) == 1):
        result = "malignant" if lesions[0].malignant else "benign"
        row |= {"birads": 4, "biopsy_result": result, "biopsy_date": visit.day + _BIOPSY_AFTER}
    return row
