"""Measuring a site's devices for a bundle, and checking half precision on its women."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from engine.bundle import Bundle
from engine.devices import choose_device
from engine.errors import InputError, NotScored, Refusal
from engine.mammography import headers
from engine.mammography.reading import read_views
from engine.mammography.texture.card import STATISTICS_VIEWS, Intensity, RankCheck, moments, read_card
from engine.mammography.texture.fast import FastEnsemble
from engine.mammography.texture.framing import frame_view
from engine.mammography.texture.model import TextureModel, by_breast, half_precision, load_networks
from engine.mammography.views import Slot, slot_of
from engine.options import Options
from engine.study import StoredStudy, Study, index_studies

FEWEST_WOMEN, MOST_WOMEN = 40, 200
LEAST_SPEARMAN = 0.99
LARGEST_SHIFT_PCT = 5.0


@dataclass(frozen=True, kw_only=True)
class Standardization:
    bundle: Bundle  # as now stored
    measured: dict[str, Intensity]
    kept: set[str]  # validated devices, whose scores must not move
    passed_over: Counter[str]  # how often for each reason


def shuffled_studies(paths: Iterable[Path]) -> list[StoredStudy]:
    """In an order that is random, and the same however the files are named."""
    studies = sorted(index_studies(paths).studies.values(), key=lambda study: study.uid)
    random.Random(0).shuffle(studies)
    return studies


def standardize(bundle: Bundle, studies: Iterable[StoredStudy], options: Options) -> Standardization:
    """Measure each device's first thousand views, and store the result in the bundle."""
    geometry, _ = read_card(bundle)
    validated = set(bundle.card.validated_for)
    views: dict[str, list[tuple[int, float, float]]] = defaultdict(list)
    kept: set[str] = set()
    passed_over: Counter[str] = Counter()
    for stored in studies:
        study = stored.read()
        devices = _devices(study)
        kept |= devices & validated
        wanted = {device for device in devices - validated if len(views[device]) < STATISTICS_VIEWS}
        if not wanted:
            continue
        try:
            for view in read_views(study, options).views:
                if view.device in wanted and len(views[view.device]) < STATISTICS_VIEWS:
                    views[view.device].append(moments(frame_view(view, geometry).tissue))
        except (Refusal, NotScored) as reason:
            passed_over[str(reason)] += 1
    measured = {device: Intensity.pooled(found) for device, found in sorted(views.items()) if found}
    if not measured and not kept:
        raise InputError(" ".join(["No mammogram there could be measured.", *passed_over]))
    statistics = bundle.card.statistics.get("devices", {}) | {
        name: it.model_dump() for name, it in measured.items()
    }
    bundle = bundle.amended(statistics=bundle.card.statistics | {"devices": statistics})
    return Standardization(bundle=bundle, measured=measured, kept=kept, passed_over=passed_over)


def check_half_precision(bundle: Bundle, studies: Iterable[StoredStudy], options: Options) -> RankCheck:
    """Score women in both precisions, and store in the bundle whether their ranks held."""
    processor, (geometry, _) = choose_device(options.device), read_card(bundle)
    halved = FastEnsemble(load_networks(bundle), geometry.shape, processor, half_precision(processor))
    model = TextureModel(bundle, options.model_copy(update={"half_precision": False}))

    def both_scores(stored: StoredStudy) -> list[float] | None:
        try:
            views = read_views(stored.read(), options).views
            inputs = model.network_inputs(views)
            return [
                fmean(by_breast(views, ensemble(inputs)).values()) for ensemble in (model.ensemble, halved)
            ]
        except (Refusal, NotScored):
            return None

    scores = list(islice(filter(None, map(both_scores, studies)), MOST_WOMEN))
    if len(scores) < FEWEST_WOMEN:
        raise InputError(
            f"The half-precision check needs at least {FEWEST_WOMEN} mammograms that get a score, "
            f"and found {len(scores)}."
        )
    full, half = np.transpose(scores)
    check = compare_ranks(full, half, processor.type)
    bundle.amended(statistics=bundle.card.statistics | {"rank_check": check.model_dump()})
    return check


def compare_ranks(full: np.ndarray, half: np.ndarray, processor: str) -> RankCheck:
    """Both scores are placed among the full-precision ones, as a report's percentile would be."""
    ordered, percentiles = np.sort(full), np.linspace(0, 100, len(full))
    shift = np.abs(np.interp(half, ordered, percentiles) - np.interp(full, ordered, percentiles)).max()
    spearman = spearmanr(full, half).statistic if np.ptp(full) and np.ptp(half) else 0
    passed = bool(spearman >= LEAST_SPEARMAN and shift <= LARGEST_SHIFT_PCT)
    return RankCheck(
        processor=processor, women=len(full), spearman=spearman, largest_shift_pct=shift, passed=passed
    )


def _devices(study: Study) -> set[str]:
    """Those that would be measured: raw images are not, where the same views came processed too."""
    slots = [(slot_of(instance.header), instance.header) for instance in study.instances]
    shown = {slot for slot, header in slots if not headers.is_raw(header)}
    return {
        headers.device(header)
        for slot, header in slots
        if isinstance(slot, Slot) and not (headers.is_raw(header) and slot in shown)
    }
