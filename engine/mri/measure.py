"""A breast MRI in; each breast's mask, measurements and regions of concern out. No model is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from engine.errors import LeftOut, Reason, Refusal
from engine.mri import sequences
from engine.mri.anatomy import Anatomy, Outline, find_anatomy, looks_like_breasts
from engine.mri.contrast import capped_times_s, confirmed_phases
from engine.mri.findings import Breast, Dynamic, Mri
from engine.mri.grids import Upright, box_around, cropped
from engine.mri.kinetics import Uptake, find_regions, measure_uptake
from engine.mri.phases import Phase
from engine.mri.registration import find_motion
from engine.mri.series import DynamicSeries, find_dynamics, named_as_breast
from engine.mri.tissue import find_gland, measure_tissue
from engine.mri.volumes import phase_reader
from engine.options import Options
from engine.study import Study, text
from engine.terms import Side

_WORKING_MM = 2.0
_NOT_A_BREAST_STUDY = "This is not a breast study."


@dataclass(frozen=True, kw_only=True, eq=False)
class _Seen:
    """A breast before its regions are known, which takes the other breast."""

    breast: Breast
    phases: Sequence[Phase]
    uptake: Uptake
    view: Upright
    mask: np.ndarray  # on the view's grid
    depth_mm: np.ndarray  # below the skin, on the view's grid


def measure_mri(study: Study, options: Options) -> Mri:
    """Raises `Refusal` when the study cannot be assessed."""
    named = named_as_breast(study)
    if named is False:
        raise Refusal(Reason.NOT_A_BREAST_STUDY, _NOT_A_BREAST_STUDY)
    try:
        selection = find_dynamics(study, options)
    except Refusal:
        if named or any(sequences.is_prone(instance.header) for instance in study.instances):
            raise
        raise Refusal(Reason.NOT_A_BREAST_STUDY, _NOT_A_BREAST_STUDY) from None
    seen: dict[Side, _Seen] = {}
    for series in selection.dynamics:
        seen = _read(series, is_named=bool(named)) | seen
    breasts = {side: _measured(seen[side], seen.get(side.other)) for side in Side if side in seen}
    used = {i.frame.instance.uid for one in seen.values() for phase in one.phases for i in phase.images}
    return Mri(
        breasts=breasts,
        used=tuple(instance for instance in study.instances if instance.uid in used),
        left_out=tuple(
            LeftOut(instance.uid, selection.reasons.get(instance.uid, "not among the dynamic phases used"))
            for instance in study.instances
            if instance.uid not in used
        ),
        notes=tuple(
            dict.fromkeys([*selection.notes, *(n for b in breasts.values() for n in _notes(b, breasts))])
        ),
    )


def _read(series: DynamicSeries, is_named: bool) -> dict[Side, _Seen]:
    read, view = phase_reader(), Upright(series.grid, _WORKING_MM)
    coarse = [view.reduce(read(phase)) for phase in series.phases]
    if not is_named and not looks_like_breasts(np.mean(coarse, axis=0), view.grid):
        raise Refusal(Reason.NOT_A_BREAST_STUDY, _NOT_A_BREAST_STUDY)
    confirmed = confirmed_phases(series.phases, coarse, view.grid)
    phases, coarse = [series.phases[i] for i in confirmed], [coarse[i] for i in confirmed]
    header = phases[1].images[0].header
    anatomy = find_anatomy(
        coarse,
        view.grid,
        said_fat_saturated=sequences.says_fat_saturated(header),
        said_side=next((side for side in Side if side.letter == text(header, "Laterality")), None),
    )
    volumes = [read(phase) for phase in phases]
    _correct_motion(volumes, coarse, view, anatomy)
    kind = "fat-saturated" if anatomy.fat_saturated else "without fat saturation"
    dynamic = Dynamic(
        grid=series.grid,
        phases=tuple(volumes),
        times_s=capped_times_s(phases),
        frames=tuple(image.frame for image in phases[1].images),
        plane=series.plane,
        fat_saturated=anatomy.fat_saturated,
        protocol=f"{text(header, 'ManufacturerModelName') or 'unnamed scanner'}, {series.plane}, {kind}",
        series_names=tuple(dict.fromkeys(phase.series_name for phase in phases)),
    )
    depth_mm = view.expand(anatomy.depth_mm.clip(0, 255).round().astype(np.uint8))
    seen = {}
    for outline in anatomy.outlines:
        breast = _outlined(outline, dynamic, view)
        seen[outline.side] = _Seen(
            breast=breast,
            phases=phases,
            uptake=measure_uptake(breast, depth_mm, outline.apex_lps_mm),
            view=view,
            mask=outline.mask,
            depth_mm=anatomy.depth_mm,
        )
    return seen


def _correct_motion(
    volumes: list[np.ndarray], coarse: list[np.ndarray], view: Upright, anatomy: Anatomy
) -> None:
    """Register the phases to the first post-contrast one, in place, in a box around each breast."""
    for outline in anatomy.outlines:
        near = box_around(outline.mask, view.grid, 6)
        where = ndimage.maximum_filter(outline.mask[near], 3)
        mask = np.zeros_like(outline.mask)
        mask[near] = where
        for other in anatomy.outlines:
            if other is not outline:
                mask &= ~other.mask
        stored = view.expand(mask)
        box = box_around(stored, view.source, 6)
        grid = cropped(view.source, box)
        for index in {*range(len(volumes))} - {1}:
            warp = find_motion(coarse[1][near], coarse[index][near], cropped(view.grid, near), where)
            warp.undo(volumes[index][box], grid, stored[box])


def _outlined(outline: Outline, dynamic: Dynamic, view: Upright) -> Breast:
    x, y, z = outline.apex_lps_mm.tolist()
    return Breast(
        side=outline.side,
        dynamic=dynamic,
        mask=view.expand(outline.mask),
        fibroglandular_volume_ml=None,
        background_enhancement_pct=None,
        regions=(),
        nipple_lps_mm=(x, y, z) if outline.has_nipple else None,
    )


def _measured(seen: _Seen, other: _Seen | None) -> Breast:
    breast, view = seen.breast, seen.view
    regions = find_regions(breast, seen.uptake, other.uptake if other else None)
    lesions = np.zeros_like(breast.mask)
    for region in regions:
        lesions[region.box] |= region.mask
    pre, post = (view.reduce(phase) for phase in breast.dynamic.phases[:2])
    gland = find_gland(pre, seen.mask, seen.depth_mm, view.grid, breast.dynamic.fat_saturated)
    tissue = measure_tissue(gland, pre, post, view.reduce(lesions) > 0, view.grid)
    return replace(
        breast,
        regions=regions,
        fibroglandular_volume_ml=tissue.volume_ml,
        background_enhancement_pct=tissue.enhancement_pct,
    )


def _notes(breast: Breast, breasts: dict[Side, Breast]) -> list[str]:
    dynamic, side = breast.dynamic, breast.side
    remarks = {
        f"Only the {side} breast was found in the dynamic series.": len(breasts) == 1,
        "There is one post-contrast phase, so washout was not assessed.": len(dynamic.phases) == 2,
        "The phases' times are not recorded. Their order was taken from their numbers and agrees with the "
        "images.": dynamic.times_s is None,
        "The dynamic series has no fat saturation, so motion can hide or mimic a small region.": (
            not dynamic.fat_saturated
        ),
        f"The field of view cuts through the {side} breast, so its fibroglandular volume is not given.": (
            breast.fibroglandular_volume_ml is None
        ),
    }
    return [remark for remark, applies in remarks.items() if applies]
