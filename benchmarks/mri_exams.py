"""The real MRI exams as arrays, and ways to make them look as if another site had taken them."""

import json
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from scipy import ndimage

from benchmarks import shared_data
from engine.mri.anatomy import Anatomy, find_anatomy
from engine.mri.body import find_body
from engine.mri.filters import smoothed
from engine.mri.findings import Grid, Mri
from engine.mri.grids import Upright, cropped
from engine.mri.measure import measure_mri
from engine.mri.phases import times_s
from engine.mri.registration import Warp
from engine.mri.series import find_dynamics
from engine.mri.volumes import phase_reader
from engine.options import Options
from engine.study import read_studies
from engine.terms import Modality, Side
from training.phantoms.identity import EXAM_DAY, Visit, write
from training.phantoms.mri_storage import Layout, store

NAMES = ("duke-153-slab", "ispy1-1002", "ucsf-br-06", "ucsf-br-08")


@dataclass(frozen=True, kw_only=True, eq=False)
class Exam:
    phases: tuple[np.ndarray, ...]
    grid: Grid
    times_s: tuple[float, ...]
    side: Side  # of the known lesion
    lesion_lps_mm: np.ndarray

    def datasets(self, day: date = EXAM_DAY, **storage: Any) -> list[Dataset]:
        """The headers say nothing of fat saturation or side, so the pixels must."""
        phases = [np.rint(phase).clip(0, 2**16 - 1) for phase in self.phases]
        visit = Visit(seed=0, modality=Modality.MRI, day=day)
        return store(phases, self.grid, self.times_s, visit, fat_saturated=False, **storage)

    def measured(self, day: date = EXAM_DAY) -> Mri:
        return measured(self.datasets(day, layout=Layout.ENHANCED_EACH))

    def mapped(self, change: Callable[[np.ndarray], np.ndarray], **fields: Any) -> "Exam":
        return replace(self, phases=tuple(map(change, self.phases)), **fields)

    def offsets_mm(self, origin_lps_mm: np.ndarray) -> list[np.ndarray]:
        """How far each voxel lies to the left of a point, behind it and above it."""
        indices = np.ix_(*(np.arange(count, dtype=np.float32) for count in self.grid.shape))
        starts = (self.grid.affine[:3, 3] - origin_lps_mm).tolist()
        return [
            a * indices[0] + b * indices[1] + c * indices[2] + start
            for (a, b, c), start in zip(self.grid.affine[:3, :3].tolist(), starts, strict=True)
        ]


def measured(images: Iterable[Dataset]) -> Mri:
    with tempfile.TemporaryDirectory() as folder:
        [study] = read_studies(write(images, Path(folder)))
        return measure_mri(study, Options())


@cache
def real_exam(name: str) -> Exam:
    [study] = read_studies([shared_data.real_mris() / name])
    [series] = find_dynamics(study, Options()).dynamics
    [lesion] = (
        truth["lesion"]
        for path in shared_data.DATA.glob("mri/*/truth.json")
        for truth in json.loads(path.read_text())["studies"]
        if truth["study_uid"] == study.uid
    )
    return Exam(
        phases=tuple(map(phase_reader(), series.phases)),
        grid=series.grid,
        times_s=tuple(times_s(series.phases) or ()),
        side=Side.LEFT if lesion["side"] == "L" else Side.RIGHT,
        lesion_lps_mm=np.array(lesion["centre_lps_mm"]),
    )


def shaded(exam: Exam, doubling_mm: tuple[float, float, float]) -> Exam:
    """A coil whose signal doubles over these distances to the left, the back and the head."""
    offsets = exam.offsets_mm(exam.lesion_lps_mm)
    field = 2 ** sum(offset / mm for offset, mm in zip(offsets, doubling_mm, strict=True))
    return exam.mapped(lambda phase: 4 * phase * field)


def noisy(exam: Exam) -> Exam:
    """With noise of a sixth of the bright tissue's signal."""
    rng, sigma = np.random.default_rng(0), np.percentile(exam.phases[0], 95) / 6

    def received(phase: np.ndarray) -> np.ndarray:
        real, imaginary = np.float32(sigma) * rng.standard_normal((2, *phase.shape), np.float32)
        return np.hypot(phase + real, imaginary)

    return exam.mapped(received)


def reduced(exam: Exam, spacing_mm: float) -> Exam:
    """As axial slices, with voxels of about this size."""
    view = Upright(exam.grid, spacing_mm)
    return exam.mapped(view.reduce, grid=view.grid)


def cut(exam: Exam, keep: Callable[..., np.ndarray]) -> Exam:
    """The box around the voxels that `keep` chooses by their offsets from the lesion."""
    [box] = ndimage.find_objects(keep(*exam.offsets_mm(exam.lesion_lps_mm)).astype(np.uint8))
    return exam.mapped(lambda phase: phase[box], grid=cropped(exam.grid, box))


def reflected(exam: Exam) -> Exam:
    lesion_lps_mm = exam.lesion_lps_mm * (-1, 1, 1)
    grid = Grid(exam.grid.shape, np.diag([-1.0, 1, 1, 1]) @ exam.grid.affine)
    return replace(exam, grid=grid, side=exam.side.other, lesion_lps_mm=lesion_lps_mm)


def with_bright_fat(exam: Exam) -> Exam:
    """As if fat were not suppressed: before the chest muscles, what is dark gains twice gland's signal."""
    view, anatomy = anatomy_of(exam)
    fatty = np.any([outline.mask for outline in anatomy.outlines], axis=0) | (anatomy.depth_mm < 10)
    fatty = view.expand(fatty & (anatomy.depth_mm > 2))
    pre = smoothed(exam.phases[0], exam.grid, 0.6)
    dark, gland = np.percentile(pre[fatty], 50), _lesion_signals(exam)[0]
    share = smoothed(np.float32(fatty), exam.grid, 0.8) * ((gland - pre) / (gland - dark)).clip(0, 1)
    return exam.mapped(lambda phase: phase + 2 * gland * share)


def without_air(exam: Exam) -> Exam:
    """Some scanners set the noise around the body to zero."""
    view, anatomy = anatomy_of(exam)
    body = view.expand(ndimage.maximum_filter(anatomy.depth_mm > 0, 3))
    return exam.mapped(lambda phase: phase * body)


def with_gains(exam: Exam, gain: float) -> Exam:
    """The scanner tuned itself again after the pre-contrast series, and no header says so."""
    return replace(exam, phases=(4 * exam.phases[0], *(4 * gain * phase for phase in exam.phases[1:])))


def with_mass(exam: Exam, centre_lps_mm: np.ndarray, diameter_mm: float) -> Exam:
    """A ball with the known lesion's own signal in each phase."""
    left, back, up = exam.offsets_mm(centre_lps_mm)
    share = (0.5 + (diameter_mm / 2 - np.sqrt(left**2 + back**2 + up**2)) / 1.5).clip(0, 1)
    pairs = zip(exam.phases, _lesion_signals(exam), strict=True)
    return replace(exam, phases=tuple(phase + share * (signal - phase) for phase, signal in pairs))


def smooth_warp(grid: Grid, seed: int, bend_mm: float, shift_mm: float) -> Warp:
    """A shift, and bends of up to `bend_mm` along each axis, in waves about as long as a breast."""
    rng, nodes = np.random.default_rng(seed), Upright(grid, 6).grid
    points_mm = nodes.to_lps_mm(np.moveaxis(np.indices(nodes.shape), 0, -1))
    waves = rng.normal(size=(3, 3))
    waves *= 2 * np.pi / 200 / np.linalg.norm(waves, axis=0)
    direction = rng.normal(size=3)
    bends_mm = bend_mm * np.sin(points_mm @ waves + rng.uniform(0, 2 * np.pi, 3))
    return Warp(nodes, bends_mm + shift_mm * direction / np.linalg.norm(direction))


def moved(exam: Exam) -> Exam:
    """She moves by 2 to 3 mm before and after the first post-contrast phase."""
    phases = (
        phase if number == 1 else _warped(phase, exam.grid, smooth_warp(exam.grid, number, 1, 2))
        for number, phase in enumerate(exam.phases)
    )
    return replace(exam, phases=tuple(phases))


def warped(exam: Exam, warp: Warp, table_mm: np.ndarray) -> Exam:
    """The copy shows at `point + table_mm` what the exam shows at `warp.to_moving(point)`."""
    affine = exam.grid.affine.copy()
    affine[:3, 3] += table_mm
    return exam.mapped(lambda phase: _warped(phase, exam.grid, warp), grid=Grid(exam.grid.shape, affine))


def _warped(phase: np.ndarray, grid: Grid, warp: Warp) -> np.ndarray:
    result = phase.copy()
    warp.undo(result, grid, np.ones(grid.shape, bool))
    return result


def _lesion_signals(exam: Exam) -> list[float]:
    near = sum(offset**2 for offset in exam.offsets_mm(exam.lesion_lps_mm)) < 10**2
    gain = exam.phases[1][near] - exam.phases[0][near]
    return [float(phase[near][gain > np.percentile(gain, 90) / 2].mean()) for phase in exam.phases]


def anatomy_of(exam: Exam) -> tuple[Upright, Anatomy]:
    view = Upright(exam.grid, 2)
    phases = [view.reduce(phase) for phase in exam.phases]
    body = find_body(np.mean(phases, axis=0), view.grid)
    assert body is not None
    return view, find_anatomy(phases, body, said_fat_saturated=True, said_side=None)


CHANGES: dict[str, Callable[[Exam], Exam]] = {
    "signal halving every 6 cm towards the chest": lambda exam: shaded(exam, (np.inf, -60, np.inf)),
    "signal halving every 8 cm towards the nipple": lambda exam: shaded(exam, (np.inf, 80, np.inf)),
    "shading from side to side and from head to foot": lambda exam: shaded(exam, (120, np.inf, 100)),
    "added noise": noisy,
    "air set to zero": without_air,
    "fat made bright": with_bright_fat,
    "axial, with voxels of 1.5 to 2 mm": lambda exam: reduced(exam, 1.5),
    "cut off 5 cm behind the lesion": lambda exam: cut(exam, lambda left, back, up: back < 50),
    "cut off 6 cm to each side of the lesion": lambda exam: cut(exam, lambda left, back, up: abs(left) < 60),
    "40 times the intensity": lambda exam: exam.mapped(lambda phase: 40 * phase),
    "another receiver gain after the pre-contrast series": lambda exam: with_gains(exam, 0.6),
    "mirrored": reflected,
    "motion between phases": moved,
}
