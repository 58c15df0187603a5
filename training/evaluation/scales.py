"""Local percentiles and calibrations, for a bundle's card."""

from collections.abc import Mapping, Sequence

import numpy as np

from engine.bundle import Scales, ScoreName, Thresholds
from training.evaluation import calibration
from training.evaluation.sample import Sample
from training.evaluation.scored import Scored
from training.evaluation.shares import effective_size

FEWEST_WOMEN = 100  # by their effective number, under weights
MOST_PERCENTILE_GAP = 0.05  # between one source and all of them, beyond chance


def local_scales(
    scored: Scored, columns: Mapping[ScoreName, str], sources: Sequence[str]
) -> tuple[dict[str, Scales], str]:
    """Each source's scales, from these sources' women alone, and a sentence on what there is.

    The sources share one set, unless their scores differ: then the top tenth of all would be mostly one
    device's women, and a score would not mean the same risk on each.
    """

    def samples_of(names: Sequence[str]) -> dict[ScoreName, Sample]:
        rows = scored.rows["source"].isin(names)
        return {
            name: scored.sample.scored_by(scored.scores[title].where(rows)) for name, title in columns.items()
        }

    first = next(iter(columns))
    pooled, own = samples_of(sources), {source: samples_of([source]) for source in sources}
    if all(_is_typical(samples[first], pooled[first]) for samples in own.values()):
        scales, about = _measure(pooled, scored.horizon_years)
        return dict.fromkeys(sources, scales) if scales else {}, about
    measured = {source: _measure(samples, scored.horizon_years) for source, samples in own.items()}
    sentences = [f"{source}: {about}" for source, (_, about) in measured.items()]
    return (
        {source: scales for source, (scales, _) in measured.items() if scales},
        " ".join(["The scores differ between devices, so each is measured by itself.", *sentences]),
    )


def _is_typical(own: Sample, pooled: Sample) -> bool:
    cuts = pooled.quantile(np.arange(1, 10) / 10)
    shares = [np.average(one.score[:, None] <= cuts, axis=0, weights=one.weight) for one in (own, pooled)]
    by_chance = effective_size(own.weight) ** -0.5  # two standard errors, at the median
    return bool(np.abs(shares[0] - shares[1]).max() <= MOST_PERCENTILE_GAP + by_chance)


def _measure(samples: Mapping[ScoreName, Sample], horizon_years: float | None) -> tuple[Scales | None, str]:
    samples = {
        name: one
        for name, one in samples.items()
        if one.has_auc and effective_size(one.weight) >= FEWEST_WOMEN
    }
    if not samples:
        return None, "No local percentiles or calibration. The cohort is too small."
    percentiles = np.linspace(0, 1, 101)
    thresholds = {
        name: Thresholds(quantiles=tuple(one.quantile(percentiles))) for name, one in samples.items()
    }
    try:
        years = horizon_years or calibration.usual_horizon_years(next(iter(samples.values())))
        fitted = {name: calibration.fit(one, years)[0] for name, one in samples.items()}
    except calibration.NotCalibrated as why:
        return Scales(thresholds=thresholds), f"Local percentiles and thresholds, but no calibration. {why}"
    about = f"Local percentiles and thresholds, and a calibration to {years:g}-year risk."
    return Scales(thresholds=thresholds, calibrations=fitted), about
