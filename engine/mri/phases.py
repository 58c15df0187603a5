"""Images that share a stack of slices, sorted into phases. No single tag does this on every scanner."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median, median_low

import numpy as np

from engine.errors import Reason, Refusal
from engine.mri.images import Image
from engine.study import Study, numbers, text

Slices = Sequence[Sequence[Image]]  # the images at each position, in the order of the stack
Clock = Callable[[Image], float | None]

_DAY_S = 86_400
_SHORTEST_PHASE_S = 2
_ORDINAL = re.compile(r"\bph(\d+)/|\b(\d+)(?:st|nd|rd|th) (?:pass|post|phase)", re.IGNORECASE)
ORDER_UNKNOWN = (
    "The phase order is unknown: neither times nor numbers tell in which order the phases were taken. "
    "Send the original series from the scanner."
)
_UNLABELLED_PARTS = (
    "The dynamic series has several images for each slice and time, and does not say which is which. "
    "For a Dixon sequence, send the water images as a series of their own."
)


@dataclass(frozen=True, eq=False)
class Phase:
    images: tuple[Image, ...]  # in the order of the stack

    @property
    def series_uid(self) -> str:
        return self.images[0].series_uid

    @property
    def series_name(self) -> str:
        header = self.images[0].header
        return f"{text(header, 'SeriesNumber')} {text(header, 'SeriesDescription')}".strip()

    def read(self, clock: Clock) -> float | None:
        readings = [reading for reading in map(clock, self.images) if reading is not None]
        return median(readings) if len(readings) == len(self.images) else None


def sort_into_phases(slices: Slices) -> list[Phase]:
    """In the order of acquisition. A phase may lack slices."""
    series: dict[str, list[list[Image]]] = defaultdict(lambda: [[] for _ in slices])
    for index, images in enumerate(slices):
        for image in images:
            series[image.series_uid][index].append(image)
    return _in_order([phase for found in series.values() for phase in _phases_of_series(found)])


def times_s(phases: Sequence[Phase]) -> list[float] | None:
    """Seconds since the first phase, by the first clock that tells them all apart."""
    acquired, content = _times_of_day(phases[0].images[0], *phases[-1].images)

    def both(image: Image) -> float | None:
        start = acquired(image)
        return None if start is None else start + (image.trigger_s or 0)

    for clock in (acquired, both, lambda image: image.trigger_s, content):
        times = _readings(phases, clock)
        if times and all(later - earlier >= _SHORTEST_PHASE_S for earlier, later in pairwise(times)):
            return [time - times[0] for time in times]
    return None


def phase_before_a_gap(phases: Sequence[Phase], study: Study) -> int | None:
    """The index of the phase after which a whole phase is missing, if numbers, names or times show one."""
    times = times_s(phases) or []
    gaps = np.diff(times)
    for index, (earlier, later) in enumerate(pairwise(phases)):
        if _counter_skips(earlier, later, index == 0) or _instance_numbers_skip(earlier, later, study):
            return index
        # The wait for the injection and a delayed last phase can be of any length, so they need more proof.
        others = np.delete(gaps, [0, index] if len(gaps) > 2 else index) if times else gaps
        doubled = others.size and abs(gaps[index] / others.min() - 2) < 0.06
        if doubled and (0 < index < len(gaps) - 1 or _series_numbers_skip(earlier, later, study)):
            return index
    return None


def _times_of_day(*images: Image) -> tuple[Clock, Clock]:
    """Acquisition and content time, counted from one of these images so that midnight is no break."""

    def clock(read: Clock) -> Clock:
        zero = next((time for time in map(read, images) if time is not None), 0.0) - _DAY_S / 2
        return lambda image: None if (time := read(image)) is None else (time - zero) % _DAY_S

    return clock(lambda image: image.acquired_s), clock(lambda image: image.content_s)


def _readings(phases: Sequence[Phase], clock: Clock) -> list[float] | None:
    readings = [reading for phase in phases if (reading := phase.read(clock)) is not None]
    return readings if len(readings) == len(phases) else None


def _phases_of_series(slices: Slices) -> list[Phase]:
    slices = [images for images in slices if images]
    every = [image for images in slices for image in images]
    acquired, content = _times_of_day(*every)
    clocks: list[Clock] = [
        lambda image: image.temporal_index,
        acquired,
        lambda image: image.trigger_s,
        content,
        lambda image: image.number,
    ]
    # Images at one position that the best clock cannot tell apart are one image sent twice.
    told_apart = [
        [{clock(image) or 0.0: image for image in images} for images in slices]
        for clock in clocks
        if all(clock(image) is not None for image in every)
    ] or [[{0.0: images[0]} for images in slices]]
    best = max(told_apart, key=lambda found: median_low(map(len, found)))
    phases = median_low(map(len, best))
    repeated = median_low(map(len, slices)) > phases
    if repeated and (phases == 1 or any(image.acquired_s is None for image in every)):
        raise Refusal(Reason.PHASE_ORDER_UNKNOWN, ORDER_UNKNOWN)
    in_one_object = [max(Counter(image.frame.instance for image in images).values()) for images in slices]
    if median_low(in_one_object) > phases:
        raise Refusal(Reason.PHASE_ORDER_UNKNOWN, _UNLABELLED_PARTS)
    return _threaded(best)


def _threaded(slices: list[dict[float, Image]]) -> list[Phase]:
    """Follow each phase outward from the fullest position, so that a gap is put down to the right phase."""
    start = max(range(len(slices)), key=lambda index: len(slices[index]))
    phases: list[dict[int, Image]] = [{} for _ in slices[start]]
    for walk in (range(start, len(slices)), range(start, -1, -1)):
        expected = np.array(sorted(slices[start]))
        for index in walk:
            readings = np.array(sorted(slices[index]))
            owners = np.arange(len(phases))
            if len(readings) < len(phases):
                owners = np.abs(readings[:, None] - expected).argmin(axis=1)
            for owner, reading in zip(owners, readings, strict=True):
                phases[owner][index] = slices[index][reading]
            expected += np.median(readings - expected[owners])
    return [Phase(tuple(images[index] for index in sorted(images))) for images in phases]


def _in_order(phases: list[Phase]) -> list[Phase]:
    """Merge the phases of several series, each of which is already in order."""
    if len({phase.series_uid for phase in phases}) == 1:
        return phases
    acquired, content = _times_of_day(*(phase.images[0] for phase in phases))
    clocks: list[Clock] = [acquired, lambda image: image.trigger_s or 0.0, lambda image: image.temporal_index]
    taken = [readings for clock in clocks if (readings := _readings(phases, clock))]
    stored = [
        readings
        for clock in (content, lambda image: image.series_number)
        if (readings := _readings(phases, clock))
    ]
    moments = [tuple(readings[index] for readings in taken) for index in range(len(phases))]
    keys = [(*moment, *(readings[index] for readings in stored)) for index, moment in enumerate(moments)]
    if len(set(keys)) < len(set(zip(keys, (phase.series_uid for phase in phases), strict=True))):
        raise Refusal(Reason.PHASE_ORDER_UNKNOWN, ORDER_UNKNOWN)
    order = sorted(range(len(phases)), key=keys.__getitem__)
    if len(set(_readings(phases, acquired) or ())) > 2:  # then a later series of the same moment is a copy
        first: dict[tuple[float, ...], str] = {}
        order = [
            i for i in order if first.setdefault(moments[i], phases[i].series_uid) == phases[i].series_uid
        ]
    return [phases[index] for index in order]


def _counter_skips(earlier: Phase, later: Phase, is_first: bool) -> bool:
    """Temporal positions, or descriptions such as "Ph2/..." and "2nd pass", leave a number out."""
    before, after = earlier.images[0].temporal_index, later.images[0].temporal_index
    if before is not None and after is not None and after - before > 1:
        return True
    found = [_ORDINAL.search(phase.series_name) for phase in (earlier, later)]
    first, second = (int(match[1] or match[2]) if match else 0 for match in found)
    return second - first > 1 and (first > 0 or is_first)


def _instance_numbers_skip(earlier: Phase, later: Phase, study: Study) -> bool:
    """The series is numbered without a break but for whole phases, and one of those falls between these."""
    pairs = [(a.number, b.number) for a, b in zip(earlier.images, later.images, strict=True)]
    spans = [(a, b) for a, b in pairs if a is not None and b is not None]
    if earlier.series_uid != later.series_uid or len(spans) < len(pairs):
        return False
    series = (instance for instance in study.instances if instance.series_uid == earlier.series_uid)
    present = sorted({number for instance in series for number in numbers(instance.header, "InstanceNumber")})
    absent = present[-1] - present[0] + 1 - len(present)
    whole_phases = 0 < absent < len(present) and absent % len(spans) == 0
    return whole_phases and all(bisect_left(present, b) - bisect_left(present, a) < b - a for a, b in spans)


def _series_numbers_skip(earlier: Phase, later: Phase, study: Study) -> bool:
    before, after = earlier.images[0].series_number, later.images[0].series_number
    if before is None or after is None:
        return False
    present = {number for instance in study.instances for number in numbers(instance.header, "SeriesNumber")}
    return sum(before < number < after for number in present) < after - before - 1
