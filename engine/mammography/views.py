"""Which of a study's objects stand for its four standard views. Only headers are read here."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from pydicom import Dataset

from engine.errors import LeftOut, Reason, Refusal
from engine.mammography import headers
from engine.mammography.exclusions import (
    NOT_SCREENING,
    Exclusion,
    exclusion,
    is_marked_as_tile,
    shows_implant,
)
from engine.mammography.findings import Projection
from engine.options import Options
from engine.study import Instance, Study, numbers, text
from engine.terms import Side

TILE = "One of several tiles of a large breast"
TILED = "The breast was imaged in several tiles, and no one image shows all of it."
_CLOCKS = (
    ("AcquisitionDateTime",),
    ("AcquisitionDate", "AcquisitionTime"),
    ("AcquisitionTime",),
    ("ContentDate", "ContentTime"),
    ("ContentTime",),
    ("SeriesTime",),
)


class Slot(NamedTuple):
    side: Side
    projection: Projection

    def __str__(self) -> str:
        return f"{self.side.letter} {self.projection}"


SLOTS = tuple(Slot(side, projection) for projection in Projection for side in (Side.RIGHT, Side.LEFT))


@dataclass(frozen=True, kw_only=True, eq=False)
class Selection:
    candidates: Mapping[Slot, tuple[Instance, ...]]  # the preferred first; only slots that have any
    left_out: tuple[LeftOut, ...]  # the objects that are no candidate
    is_screening: bool

    @property
    def missing(self) -> tuple[Slot, ...]:
        return tuple(slot for slot in SLOTS if slot not in self.candidates)


def may_be_used(header: Dataset) -> bool:
    """Whether an assessment might read this object's pixels."""
    return isinstance(slot_of(header), Slot)


def slot_of(header: Dataset) -> Slot | str:
    """The standard view that this object shows, or why it shows none."""
    if excluded := exclusion(header):
        return excluded
    label, side = headers.view_label(header), headers.side(header)
    if label is None:
        return "The header does not name the view"
    if label not in tuple(Projection):
        return f"{label} is not a standard view"
    if side is None:
        return "The header does not say which breast this is"
    if label == Projection.MLO and headers.is_oblique_of_other_breast(header, side):
        return f"The header says {side} but the orientation says {side.other}"
    return Slot(side, Projection(label))


def select_views(study: Study, options: Options, *, prefer_raw: bool = False) -> Selection:
    """Raises Refusal when the headers alone rule out an assessment."""
    found: dict[Slot, list[Instance]] = defaultdict(list)
    reasons: dict[Instance, str] = {}
    for instance in study.instances:
        slot = slot_of(instance.header)
        if isinstance(slot, Slot):
            found[slot].append(instance)
        else:
            reasons[instance] = slot

    for slot, instances in list(found.items()):
        copies = list(_copies(instances))
        reasons |= dict.fromkeys(copies, "A secondary image, beside the original of this view")
        found[slot] = [instance for instance in instances if instance not in copies]
        if any(is_marked_as_tile(instance.header) for instance in found[slot]):
            reasons |= dict.fromkeys(found.pop(slot), TILE)
    for instance in _mislabelled(found):
        reasons[instance] = "It faces the other way than another image of this view, so its side is in doubt"

    selection = Selection(
        candidates={
            slot: _by_preference([each for each in found[slot] if each not in reasons], prefer_raw)
            for slot in SLOTS
            if slot in found
        },
        left_out=tuple(LeftOut(instance.uid, f"{reason}.") for instance, reason in reasons.items()),
        is_screening=NOT_SCREENING.isdisjoint(reasons.values()),
    )
    _refuse_if_unfit(study, selection, set(reasons.values()), options)
    return selection


def check_size(instance: Instance, options: Options) -> None:
    pixels = prod(numbers(instance.header, "Rows") + numbers(instance.header, "Columns"))
    if pixels > options.max_image_pixels:
        raise Refusal(
            Reason.TOO_LARGE,
            f"An image has {pixels:,.0f} pixels, more than the limit of {options.max_image_pixels:,}.",
        )


def _refuse_if_unfit(study: Study, selection: Selection, reasons: set[str], options: Options) -> None:
    if any(shows_implant(instance.header) for instance in study.instances):
        raise Refusal(
            Reason.IMPLANT,
            "The images are marked as showing an implant. Density and risk are not assessed with implants.",
            selection.left_out,
        )
    for instances in selection.candidates.values():
        for instance in instances:
            check_size(instance, options)
    if selection.candidates:
        return
    if Exclusion.DAMAGED in reasons:
        raise Refusal(Reason.UNREADABLE, "A file is damaged. Send the study again.", selection.left_out)
    if TILE in reasons:
        raise Refusal(Reason.TILED, TILED, selection.left_out)
    if Exclusion.SYNTHETIC in reasons:
        raise Refusal(
            Reason.SYNTHETIC_ONLY,
            "The only 2D views are synthetic, made from tomosynthesis. Conventional 2D views are needed.",
            selection.left_out,
        )
    if Exclusion.TOMOSYNTHESIS in reasons:
        message = "Only tomosynthesis images arrived. Conventional 2D views are needed."
    else:
        message = "No standard CC or MLO image arrived. If one was taken, send the study again."
    raise Refusal(Reason.NO_STANDARD_VIEW, message, selection.left_out)


def _copies(instances: list[Instance]) -> Iterable[Instance]:
    """They are saved later than the original, and would pass for its retake."""
    for is_raw in (False, True):
        alike = [each for each in instances if headers.is_raw(each.header) == is_raw]
        steps = {each: headers.steps_from_original(each.header) for each in alike}
        fewest = min(steps.values(), default=0)
        yield from (each for each in alike if steps[each] > fewest)


def _mislabelled(found: Mapping[Slot, list[Instance]]) -> Iterable[Instance]:
    """A right CC marked left looks like a left CC turned round, but not beside a left CC that is upright."""
    for slot, instances in found.items():
        usual = headers.usual_turn(slot.side)
        turns = {instance: headers.turn(instance.header, slot.side) for instance in instances}
        if usual in turns.values() and Slot(slot.side.other, slot.projection) not in found:
            yield from (each for each, turn in turns.items() if turn.flip_columns != usual.flip_columns)


def _by_preference(instances: list[Instance], prefer_raw: bool) -> tuple[Instance, ...]:
    """The wanted kind first, and within it the newest by the clocks that all of them carry."""
    clocks = [
        clock
        for clock in _CLOCKS
        if all(text(instance.header, keyword) for instance in instances for keyword in clock)
    ]

    def rank(instance: Instance) -> tuple[object, ...]:
        header = instance.header
        return (
            headers.is_raw(header) == prefer_raw,
            [re.sub(r"[:.]", "", text(header, keyword)) for clock in clocks for keyword in clock],
            numbers(header, "SeriesNumber"),
            numbers(header, "InstanceNumber"),
            instance.uid,
        )

    return tuple(sorted(instances, key=rank, reverse=True))
