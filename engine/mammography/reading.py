"""A study's standard views, read and checked against their pixels. Training and assessment share this."""

from dataclasses import dataclass
from math import prod

from engine.errors import LeftOut, Reason, Refusal
from engine.mammography import headers
from engine.mammography.findings import View
from engine.mammography.pixels import CutOff, read_view
from engine.mammography.views import SLOTS, TILE, TILED, Slot, select_views
from engine.options import Options
from engine.study import Instance, Study
from engine.terms import Side

SPACING_NOTE = "Pixel spacing is from {}."
USUAL_SPACING_NOTE = SPACING_NOTE.format("ImagerPixelSpacing")  # for the record; no news to a radiologist


@dataclass(frozen=True, kw_only=True, eq=False)
class Reading:
    views: tuple[View, ...]  # at least one, in the order R CC, L CC, R MLO, L MLO
    is_screening: bool
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]


def read_views(study: Study, options: Options, *, prefer_raw: bool = False) -> Reading:
    """Raises Refusal when no view can be used.

    Where a view came both ways, `prefer_raw` takes the For Processing image, as training with flavors needs.
    """
    selection = select_views(study, options, prefer_raw=prefer_raw)
    views, left_out = [], list(selection.left_out)
    faults: list[Refusal] = []
    for slot, candidates in selection.candidates.items():
        view, refused = _newest_acceptable(slot, candidates)
        faults += refused.values()
        left_out += [LeftOut(instance.uid, fault.message) for instance, fault in refused.items()]
        if view:
            views.append(view)
            spare = (each for each in candidates if each is not view.instance and each not in refused)
            left_out += [LeftOut(instance.uid, _why_spare(instance, view)) for instance in spare]
    if not views:
        fault = next((fault for fault in faults if fault.reason is Reason.TILED), faults[0])
        raise Refusal(fault.reason, TILED if fault.reason is Reason.TILED else fault.message, left_out)
    return Reading(
        views=tuple(views),
        is_screening=selection.is_screening,
        left_out=tuple(left_out),
        notes=_notes(views, left_out),
    )


def _newest_acceptable(
    slot: Slot, candidates: tuple[Instance, ...]
) -> tuple[View | None, dict[Instance, Refusal]]:
    """Earlier images of the same kind are read too, since unmarked tiles look like retakes."""
    chosen: View | None = None
    refused: dict[Instance, Refusal] = {}
    for instance in candidates:
        if chosen and headers.is_raw(instance.header) != (chosen.raw is not None):
            break
        try:
            view = read_view(instance, slot)
        except Refusal as refusal:
            refused[instance] = refusal.with_traceback(None)  # which would hold the pixels
        else:
            chosen = chosen or view
    # A retake of a breast that was cut off shows more of it; the tile with the nipple shows less.
    cut_area = max((fault.area_pixels for fault in refused.values() if isinstance(fault, CutOff)), default=0)
    if chosen and chosen.breast.sum() * prod(chosen.placement.scale) < cut_area:
        return None, dict.fromkeys(candidates, Refusal(Reason.TILED, f"{TILE}.")) | refused
    return chosen, refused


def _why_spare(instance: Instance, used: View) -> str:
    is_raw = headers.is_raw(instance.header)
    if is_raw == (used.raw is not None):
        return f"Retaken: a later {used.name} image was used."
    return f"For {'Processing' if is_raw else 'Presentation'} copy of the {used.name} view."


def _notes(views: list[View], left_out: list[LeftOut]) -> tuple[str, ...]:
    notes = []
    present = {Slot(view.side, view.projection) for view in views}
    if missing := [str(slot) for slot in SLOTS if slot not in present]:
        notes.append(f"Assessed without these views, which are missing or unusable: {', '.join(missing)}.")
    notes += [f"Only the {side} breast was assessed." for side in Side if all(v.side is side for v in views)]
    if any(entry.reason.startswith(TILE) for entry in left_out):
        notes.append("Images that show only part of the breast, such as tiles, were left out.")
    if any(headers.is_film(view.instance.header) for view in views):
        notes.append("The images are digitised film.")
    if raw := [view.name for view in views if view.raw is not None]:
        notes.append(f"Read from For Processing images: {', '.join(raw)}.")
    spacings = [headers.spacing(view.instance.header) for view in views]
    if sources := sorted({spacing.source for spacing in spacings if spacing}):
        notes.append(SPACING_NOTE.format(" and ".join(sources)))
    if None in spacings:
        notes.append("Images without a pixel spacing give percent density only: no area, no texture score.")
    return tuple(notes)
