"""Which images of a study make its dynamic series. Only headers are read, and nothing heavy is imported."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydicom import Dataset

from engine.errors import LeftOut, Reason, Refusal
from engine.mri import sequences
from engine.mri.findings import Grid, Plane
from engine.mri.images import Image, frame_headers, read_image
from engine.mri.phases import Phase, phase_before_a_gap, sort_into_phases
from engine.mri.stacks import Stack, gather
from engine.options import Options
from engine.study import Study

NO_PRE_CONTRAST = "There is no pre-contrast phase. If one was taken, send the whole study again."
NO_CONTRAST = "No contrast enhancement was found: the exam seems to have been done without contrast."
_FEWEST_SLICES = 5
_NO_GEOMETRY = "no valid position, orientation or pixel spacing"


@dataclass(frozen=True, kw_only=True, eq=False)
class DynamicSeries:
    """One stack of slices through time, as far as headers tell. The pixels may yet rule a phase out."""

    grid: Grid
    plane: Plane
    phases: tuple[Phase, ...]  # two or more, each complete, in the order of acquisition


@dataclass(frozen=True, kw_only=True, eq=False)
class Selection:
    dynamics: tuple[DynamicSeries, ...]  # one, or one for each breast
    reasons: Mapping[str, str]  # why an object is not used, by SOP instance UID, where that is known
    notes: tuple[str, ...]


def may_be_used(header: Dataset) -> bool:
    """False when no assessment can need this object's pixels."""
    return sequences.why_unused(header) is None


def one_header_a_series(study: Study) -> list[Dataset]:
    return list({instance.series_uid: instance.header for instance in study.instances}.values())


def named_as_breast(study: Study) -> bool | None:
    """What the study's MR headers call it; None when they do not say, or disagree."""
    headers = [header for header in one_header_a_series(study) if sequences.is_mr_image(header)]
    return sequences.names_the_breast(headers) if headers else False


def is_breast_mri(study: Study) -> bool:
    """A dynamic exam whose headers name no part of the body passes: `measure_mri` then asks its pixels."""
    named = named_as_breast(study)
    return bool(_dynamic_stacks(_candidates(study)[0])) if named is None else named


def find_dynamics(study: Study, options: Options) -> Selection:
    """Raises `Refusal` when the study has no complete dynamic series."""
    images, reasons = _candidates(study)
    dynamics, notes = [], []
    try:
        for stack in _chosen(_dynamic_stacks(images)):
            _check_size(stack, options)
            phases = sort_into_phases(stack.slices)
            if len(phases) > 2 and len(phases[-1].images) < len(stack.slices):
                unfinished = {image.frame.instance.uid for image in phases.pop().images}
                reasons |= dict.fromkeys(unfinished, "part of an unfinished last phase")
                notes.append("The last phase is unfinished and was not used.")
            _check_complete(stack, phases, study)
            if len(phases) > 1:
                dynamics.append(DynamicSeries(grid=stack.grid(), plane=stack.plane, phases=tuple(phases)))
        if not dynamics:
            raise _no_dynamic(study, images, reasons)
    except Refusal as refusal:
        known = (LeftOut(*pair) for pair in reasons.items())
        raise Refusal(refusal.reason, refusal.message, known) from None
    return Selection(dynamics=tuple(dynamics), reasons=reasons, notes=tuple(dict.fromkeys(notes)))


def _candidates(study: Study) -> tuple[list[Image], dict[str, str]]:
    images, reasons = [], {}
    for instance in study.instances:
        if reason := sequences.why_unused(instance.header):
            reasons[instance.uid] = reason
            continue
        for frame, header in frame_headers(instance):
            reason = sequences.why_unused(header) if frame.number else None
            if not reason and (image := read_image(frame, header)):
                images.append(image)
            else:
                reasons[instance.uid] = reason or _NO_GEOMETRY
    return images, reasons


def _dynamic_stacks(images: Iterable[Image]) -> list[Stack]:
    """Stacks that were imaged more than once, if only in part."""
    return [
        stack for stack in gather(images) if sum(len(images) > 1 for images in stack.slices) >= _FEWEST_SLICES
    ]


def _chosen(stacks: list[Stack]) -> list[Stack]:
    """The best stack and, if it leaves one breast out, its like on the other side."""

    def merit(stack: Stack) -> tuple[object, ...]:
        first, width_mm = stack.first, stack.left_right_mm[1] - stack.left_right_mm[0]
        rows, columns = first.matrix.shape
        return (
            not first.weighting.dixon_part,
            min(stack.repeats, 3),
            sequences.says_fat_saturated(first.header),
            not first.derived,
            width_mm > 230,
            len(stack.slices) * rows * columns,  # an ultrafast series has more phases, but coarser ones
            stack.repeats,
        )

    def beside(stack: Stack) -> bool:
        (low, high), (other_low, other_high) = stack.left_right_mm, best.left_right_mm
        shared = (min(high, other_high) - max(low, other_low)) / min(high - low, other_high - other_low)
        return shared < 0.3 and stack.first.weighting.dixon_part == best.first.weighting.dixon_part

    if not stacks:
        return []
    best, *others = sorted(stacks, key=merit, reverse=True)
    return [best, *filter(beside, others)][:2]


def _check_size(stack: Stack, options: Options) -> None:
    rows, columns = stack.first.matrix.shape
    voxels = rows * columns * len(stack.images)
    if rows * columns > options.max_image_pixels or voxels > options.max_series_voxels:
        raise Refusal(
            Reason.TOO_LARGE,
            f"The dynamic series is too large: {voxels:,} voxels, in images of {rows * columns:,} pixels. "
            f"The limits are {options.max_series_voxels:,} and {options.max_image_pixels:,}.",
        )


def _check_complete(stack: Stack, phases: list[Phase], study: Study) -> None:
    again = "Send the whole study again."
    for number, phase in enumerate(phases, 1):
        present = set(phase.images)
        absent = [index for index, images in enumerate(stack.slices, 1) if present.isdisjoint(images)]
        if absent:
            raise Refusal(
                Reason.MISSING_IMAGES,
                f"Phase {number} (series {phase.series_name}) is missing {len(absent)} of its "
                f"{len(stack.slices)} slices, starting at slice {absent[0]}. {again}",
            )
    if len(phases) > 1 and (index := phase_before_a_gap(phases, study)) is not None:
        raise Refusal(
            Reason.MISSING_IMAGES,
            f"A phase is missing after phase {index + 1} (series {phases[index].series_name}). {again}",
        )


def _no_dynamic(study: Study, images: list[Image], reasons: Mapping[str, str]) -> Refusal:
    if _NO_GEOMETRY in reasons.values():
        return Refusal(Reason.BAD_GEOMETRY, f"T1-weighted images arrived with {_NO_GEOMETRY}.")
    if any(sequences.says_contrast(image.header) for image in images):
        return Refusal(Reason.NO_PRE_CONTRAST, NO_PRE_CONTRAST)
    if "a subtraction" in reasons.values() or any(sequences.says_contrast(i.header) for i in study.instances):
        return Refusal(
            Reason.NO_DYNAMIC_SERIES, "The dynamic T1 series did not arrive. Send its original images too."
        )
    return Refusal(
        Reason.NO_CONTRAST,
        "There is no T1 series taken before and after contrast. If contrast was given, send the whole study.",
    )
