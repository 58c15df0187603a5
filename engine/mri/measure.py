"""A breast MRI in; each breast's mask, measurements and regions of concern out. No model is used."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from engine.errors import LeftOut
from engine.mri import sequences
from engine.mri.anatomy import Outline, find_anatomy
from engine.mri.contrast import capped_times_s
from engine.mri.filters import dilated
from engine.mri.findings import WHOLE, Breast, Dynamic, Mri
from engine.mri.grids import Upright, box_around, cropped
from engine.mri.intake import Confirmed, confirm, select
from engine.mri.kinetics import Uptake, find_regions, measure_uptake
from engine.mri.phases import Phase
from engine.mri.registration import find_motion
from engine.mri.series import DynamicSeries, one_header_a_series
from engine.mri.threads import in_threads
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


# The matrices are small, and BLAS threads that wait for the next would take the cores from ours.
@threadpool_limits.wrap(limits=1, user_api="blas")
def measure_mri(study: Study, options: Options) -> Mri:
    """Raises `Refusal` when the study cannot be assessed."""
    selection = select(study, options)
    seen: dict[Side, _Seen] = {}
    for series in selection.dynamics:
        seen = _read(series, confirm(series, study)) | seen
    sides = [side for side in Side if side in seen]
    breasts = {b.side: b for b in in_threads(lambda side: _measured(seen[side], seen.get(side.other)), sides)}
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
        notes=(*selection.notes, *_notes(list(breasts.values()))),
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
    for outline in anatomy.outlines:
        _correct_motion(confirmed, outline, anatomy.outlines)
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

    def see(outline: Outline) -> _Seen:
        breast = _outlined(outline, dynamic, view)
        return _Seen(
            breast=breast,
            phases=phases,
            uptake=measure_uptake(breast, anatomy, outline.apex_lps_mm),
            view=view,
            mask=outline.mask,
            depth_mm=anatomy.depth_mm,
        )

    return {seen.breast.side: seen for seen in in_threads(see, anatomy.outlines)}


def _correct_motion(confirmed: Confirmed, outline: Outline, outlines: Sequence[Outline]) -> None:
    """Register the phases to the first post-contrast one, in place, in and just around one breast."""
    volumes, coarse, view = confirmed.volumes, confirmed.coarse, confirmed.view
    near = box_around(outline.mask, view.grid, 6)
    where = dilated(outline.mask[near])
    mask = np.zeros_like(outline.mask)
    mask[near] = where
    for other in outlines:
        if other is not outline:
            mask &= ~other.mask
    stored = view.expand(mask)
    box = box_around(stored, view.source, 6)

    def correct(index: int) -> None:
        warp = find_motion(coarse[1][near], coarse[index][near], cropped(view.grid, near), where)
        warp.undo(volumes[index][box], cropped(view.source, box), stored[box])

    in_threads(correct, [0, *range(2, len(volumes))])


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


def _notes(breasts: Sequence[Breast]) -> list[str]:
    dynamics = [breast.dynamic for breast in breasts]
    cut = [breast.side for breast in breasts if breast.fibroglandular_volume_ml is None]
    remarks = {
        f"Only the {breasts[0].side} breast was found in the dynamic series.": len(breasts) == 1,
        "There is one post-contrast phase, so washout was not assessed.": any(
            len(dynamic.phases) == 2 for dynamic in dynamics
        ),
        "The phases' times are not recorded. Their order was taken from their numbers and agrees with the "
        "images.": any(dynamic.times_s is None for dynamic in dynamics),
        "The dynamic series has no fat saturation, so motion can hide or mimic a small region.": any(
            not dynamic.fat_saturated for dynamic in dynamics
        ),
        f"The field of view cuts through {f'the {cut[0]} breast' if len(cut) == 1 else 'both breasts'}, so "
        "the fibroglandular volume is not given.": bool(cut),
    }
    return [remark for remark, applies in remarks.items() if applies]
