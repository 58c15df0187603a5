"""A breast MRI in; each breast's mask, measurements and regions of concern out. No model is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from engine.errors import LeftOut
from engine.mri import sequences
from engine.mri.anatomy import Anatomy, Outline, find_anatomy
from engine.mri.contrast import capped_times_s
from engine.mri.findings import WHOLE, Breast, Dynamic, Mri
from engine.mri.grids import Upright, box_around, cropped
from engine.mri.intake import Confirmed, confirm, select
from engine.mri.kinetics import Uptake, find_regions, measure_uptake
from engine.mri.phases import Phase
from engine.mri.registration import find_motion
from engine.mri.series import DynamicSeries, one_header_a_series
from engine.mri.tissue import find_gland, measure_tissue
from engine.options import Options
from engine.study import Study, text
from engine.terms import Side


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
    selection = select(study, options)
    seen: dict[Side, _Seen] = {}
    for series in selection.dynamics:
        seen = _read(series, confirm(series, study)) | seen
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
        implant=any(sequences.says_implant(header) for header in one_header_a_series(study)),
        notes=tuple(
            dict.fromkeys([*selection.notes, *(n for b in breasts.values() for n in _notes(b, breasts))])
        ),
    )


def _read(series: DynamicSeries, confirmed: Confirmed) -> dict[Side, _Seen]:
    phases, view = confirmed.phases, confirmed.view
    header = phases[1].images[0].header
    anatomy = find_anatomy(
        confirmed.coarse,
        confirmed.body,
        said_fat_saturated=sequences.says_fat_saturated(header),
        said_side=sequences.said_side(header),
    )
    _correct_motion(confirmed, anatomy)
    kind = "fat-saturated" if anatomy.fat_saturated else "without fat saturation"
    dynamic = Dynamic(
        grid=series.grid,
        phases=tuple(confirmed.volumes),
        times_s=capped_times_s(phases),
        frames=tuple(image.frame for image in phases[1].images),
        plane=series.plane,
        fat_saturated=anatomy.fat_saturated,
        protocol=f"{text(header, 'ManufacturerModelName') or 'unnamed scanner'}, {series.plane}, {kind}",
        series_names=tuple(dict.fromkeys(phase.series_name for phase in phases)),
    )
    seen = {}
    for outline in anatomy.outlines:
        breast = _outlined(outline, dynamic, view)
        seen[outline.side] = _Seen(
            breast=breast,
            phases=phases,
            uptake=measure_uptake(breast, anatomy, outline.apex_lps_mm),
            view=view,
            mask=outline.mask,
            depth_mm=anatomy.depth_mm,
        )
    return seen


def _correct_motion(confirmed: Confirmed, anatomy: Anatomy) -> None:
    """Register the phases to the first post-contrast one, in place, in a box around each breast."""
    volumes, coarse, view = confirmed.volumes, confirmed.coarse, confirmed.view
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
    pre, post = (view.reduce(phase) for phase in breast.dynamic.before_and_early(WHOLE))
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
