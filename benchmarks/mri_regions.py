"""How well regions of concern are found without a model: the accuracy figures of docs/mri.md."""

import argparse
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.mri_exams import (
    CHANGES,
    NAMES,
    Exam,
    anatomy_of,
    measured,
    real_exam,
    smooth_warp,
    warped,
    with_mass,
)
from engine.mri.findings import Mri, Plane
from engine.mri.priors import compare_with_prior
from engine.terms import Side
from training.phantoms.identity import EXAM_DAY
from training.phantoms.mri import Layout, field_of_view, scan

_TABLE_MM = np.array([8.0, -25, 60])  # from one visit's coordinates to the next one's
_PLANTED_MM = 8


def lesion_error_mm(mri: Mri, exam: Exam) -> float:
    """From the known lesion to the first region of its breast; infinite when there is none."""
    regions = mri.breasts[exam.side].regions if exam.side in mri.breasts else ()
    return float(np.linalg.norm(regions[0].centre_lps_mm - exam.lesion_lps_mm)) if regions else np.inf


def against_a_warped_copy(exam: Exam, seed: int) -> list[float]:
    """For each region, how far its counterpart lies from where the warp put it; infinite without one."""
    warp = smooth_warp(exam.grid, seed, bend_mm=4, shift_mm=4)
    prior = warped(exam, warp, _TABLE_MM).measured(EXAM_DAY - timedelta(days=365))
    errors_mm = []
    for breast in compare_with_prior(exam.measured(), prior).breasts.values():
        for region in breast.regions:
            earlier = region.change and region.change.prior_centre_lps_mm
            error_mm = warp.to_moving(earlier - _TABLE_MM) - region.centre_lps_mm if earlier else np.inf
            errors_mm.append(float(np.linalg.norm(error_mm)))
    return errors_mm


def lesions() -> None:
    for name in NAMES:
        exam = real_exam(name)
        mri = exam.measured()
        first, counts = mri.breasts[exam.side].regions[0], [len(b.regions) for b in mri.breasts.values()]
        print(
            f"{name}: {lesion_error_mm(mri, exam):.1f} mm off, {first.size_mm:.0f} mm, "
            f"{first.volume_ml:.1f} ml, {first.curve}; regions in each breast {counts}"
        )


def changes() -> None:
    for description, change in CHANGES.items():
        errors_mm = (lesion_error_mm(exam.measured(), exam) for exam in map(change, map(real_exam, NAMES)))
        print(f"| {description} |", *(f"{mm:.1f} |" for mm in errors_mm), flush=True)


def planted() -> None:
    """Small masses at seeded places, three to a breast, away from each other and from the lesion."""
    for name in NAMES:
        exam, rng, centres_mm = real_exam(name), np.random.default_rng(0), []
        view, anatomy = anatomy_of(exam)
        taken_mm = [exam.lesion_lps_mm]
        for outline in anatomy.outlines:
            deep = outline.mask & np.roll(outline.mask, -4, axis=1) & (anatomy.depth_mm > _PLANTED_MM)
            places_mm = view.grid.to_lps_mm(np.argwhere(deep[3:-3, :, 3:-3]) + np.array([3, 0, 3]))
            for _ in range(3):
                apart_mm = np.linalg.norm(places_mm[:, None] - taken_mm, axis=2).min(axis=1)
                taken_mm.append(rng.choice(places_mm[apart_mm > 45]))
                centres_mm.append(taken_mm[-1])
                exam = with_mass(exam, taken_mm[-1], _PLANTED_MM)
        found_mm = [r.centre_lps_mm for breast in exam.measured().breasts.values() for r in breast.regions]
        misses_mm = np.linalg.norm(np.array(centres_mm)[:, None] - found_mm, axis=2).min(axis=1)
        print(f"{name}: {(misses_mm < 3).sum()} of {len(misses_mm)} masses of {_PLANTED_MM} mm found")


def priors() -> None:
    for seed, name in enumerate(NAMES):
        print(
            f"{name}:", *(f"{mm:.1f} mm" for mm in against_a_warped_copy(real_exam(name), seed)), flush=True
        )


def lesion_free() -> None:
    """Both breasts in axial slices or one in sagittal ones; every third exam has no fat saturation."""
    grids = field_of_view(spacing_mm=(2, 1.5, 1.5)), field_of_view(Plane.SAGITTAL, (3, 1, 1), side=Side.LEFT)
    counts = []
    for seed in range(100, 112):
        phantom = scan(seed, lesions=(), grid=grids[seed % 2], motion_mm=2.5, fat_saturated=seed % 3 > 0)
        counts += [
            len(breast.regions)
            for breast in measured(phantom.datasets(layout=Layout.ENHANCED)).breasts.values()
        ]
    print(f"{sum(counts)} regions in {len(counts)} breasts")


def main() -> None:
    parts: dict[str, Callable[[], None]] = {
        part.__name__: part for part in (lesions, changes, planted, priors, lesion_free)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    for name in parser.parse_args().only:
        print(f"\n{name}", flush=True)
        parts[name]()


if __name__ == "__main__":
    main()
