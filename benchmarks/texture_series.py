"""The paper's series A to D on phantoms, with a short recipe: texture_series.py [FOLDER]

Prints paired tests of flavor augmentation on vendor looks that no training saw, the paper's Table 1, and the
AUC after training on shuffled labels. With a folder, a second run reuses the networks that the first fitted.
It downloads the ImageNet weights.
"""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from scipy import stats
from torch import Tensor

from engine.mammography import flavor
from engine.mammography.texture.card import Geometry, Intensity, Statistics
from training.checkpoints import seeded
from training.cohort import Outcome
from training.evaluation.auc import auc, delong, paired_test
from training.phantoms.mammography import write_cohort
from training.phantoms.mammography_looks import LOOKS, RAW
from training.texture.batches import Loader, list_views
from training.texture.combining import factors_of, fit_risk_factors
from training.texture.curation import FOLDS, identify_noise
from training.texture.fitting import POSITIVES, Fitted, Job, fit
from training.texture.intake import Source
from training.texture.learner import Learner
from training.texture.recipe import Curation, Fitting, Recipe
from training.texture.run import Run

RECIPE = Recipe(
    geometry=Geometry(rows=64, columns=64, spacing_mm=2.0),
    curation=Curation(controls_per_cancer=2, reference_epochs=0),
    fitting=Fitting(epochs=2, learning_rate=2e-4, dropout=(0, 0)),
)
SHUFFLES = 6
COHORTS = ("D", "N")  # in the parts of the paper's Danish and Dutch women
WOMEN_AND_SEED = {"D": (100, 11), "N": (100, 12), "D-tst": (100, 13), "N-tst": (150, 15)}
TABLE_LOOK = "crisp"  # the processed views of series C
FLAVORS = "flav"
GROUPS = {"IC": [Outcome.INTERVAL], "LTC": [Outcome.LONG_TERM]}
GROUPS["IC or LTC"] = GROUPS["IC"] + GROUPS["LTC"]


class RawLoader(Loader):
    """Raw views left as they are: exposure over that of the compressed breast."""

    def look_of_raw(self, prepared: Tensor, profiles: Sequence[flavor.Profile]) -> Tensor:
        return 10 ** (flavor.LOG_LEVEL * ((prepared[:, 0] + 1).sqrt() - 1))


class SeventhFlavorLoader(Loader):
    def look_of_raw(self, prepared: Tensor, profiles: Sequence[flavor.Profile]) -> Tensor:
        return super().look_of_raw(prepared, [flavor.TEST_PROFILE] * len(prepared))


@dataclass(frozen=True, eq=False)
class Model:
    folds: list[Fitted]
    training: Intensity


@cache
def scores_of(model: Model, test: Run, kind: type[Loader] = Loader) -> pd.Series:
    """Each woman's mean over her four views and the networks."""
    learner = Learner(RECIPE.fitting, test.loader.device)
    batches, scores = plain_batches(test, standardising(test, kind, model.training)), []
    for fitted in model.folds:
        fitted.checkpoint.restore(kept=learner.network)
        scores.append(torch.cat([learner.score(batch) for batch in batches]))
    women = list_views(test.intake.women, "views")["woman"]
    return pd.Series(torch.stack(scores).mean(0).numpy()).groupby(women).mean()


def plain_batches(run: Run, loader: Loader) -> list[Tensor]:
    views = list_views(run.intake.women, "views")
    return [
        loader.plain(stored) for stored in loader.read([views[i : i + 40] for i in range(0, len(views), 40)])
    ]


def standardising(run: Run, kind: type[Loader], training: Intensity | None = None) -> Loader:
    """A loader of this look that maps its mean and deviation to a model's, as the paper's tests do."""

    def mapping(own: Intensity, target: Intensity) -> Loader:
        devices = dict.fromkeys(run.intake.statistics.devices, own)
        return kind(run.loader.cache, Statistics(training=target, devices=devices), run.loader.device)

    unit = Intensity(mean=0, deviation=1, views=1)
    images = torch.cat(plain_batches(run, mapping(unit, unit))).cpu().numpy()
    own = Intensity.measure(image[image != 0] for image in images)
    return mapping(own, training or own)


def prepared(folder: Path, names: Sequence[str], look: str) -> Run:
    sources = []
    for name in names:
        source = Source(folder / f"{name}-{look}" / "cohort.csv", folder / f"{name}-{look}" / "dicom")
        if not source.table.exists():
            write_cohort(source.table.parent, *WOMEN_AND_SEED[name], cancer_share=0.36, looks=[look])
        sources.append(source)
    run = Run(sources, RECIPE, folder / f"work-{'-'.join(names)}-{look}")
    run.prepare()
    return run


def train(run: Run, name: str, women: pd.DataFrame, loader: Loader, folds: Sequence[int] = FOLDS) -> Model:
    jobs = [Job(name, fold, women, RECIPE, loader, run.work / "series") for fold in folds]
    return Model(list(map(fit, jobs)), loader.statistics.training)


@cache
def trained_on(run: Run, name: str, look: str) -> Model:
    """The ensemble of cohort D or N alone, on its views left raw or in flavors."""
    women = run.curated[run.curated["cohort"] == COHORTS.index(name) + 1]
    return train(run, f"{name} {look}", women, standardising(run, RawLoader) if look == RAW else run.loader)


def is_case(test: Run, groups: Sequence[Outcome] = POSITIVES["all cancers"]) -> pd.Series:
    """As in the paper, every woman who is not positive is negative, whatever other cancer she has."""
    return test.intake.women["outcome"].isin(groups)


def with_interval(value: float, interval: tuple[float, float]) -> str:
    return "{:.2f} ({:.2f}, {:.2f})".format(value, *interval)


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def heading(*cells: str) -> str:
    return f"\n{row(*cells)}\n{'|---' * len(cells)}|"


def unseen_looks(run: Run, dutch: dict[str, Run]) -> Iterator[str]:
    """Every cancer is positive here, since a phantom's screen-detected one follows her texture too."""
    yield heading("unseen look", "raw only", "flavors", "difference (95% CI)", "paired p")
    for look in LOOKS:
        raw, flavored = (scores_of(trained_on(run, "D", by), dutch[look]) for by in (RAW, FLAVORS))
        cases = is_case(dutch[look])
        gain = paired_test(flavored, raw, cases)
        aucs = (f"{auc(scores, cases):.2f}" for scores in (raw, flavored))
        yield row(look, *aucs, with_interval(gain.value, gain.interval), f"{gain.p:.2g}")


def table_1(run: Run, danish: Run, dutch: dict[str, Run]) -> Iterator[str]:
    def result(series: str, name: str, scores: pd.Series, test: Run) -> str:
        aucs = (delong(scores, is_case(test, groups)) for groups in GROUPS.values())
        return row(series, name, *(with_interval(each.value, each.interval) for each in aucs))

    yield heading("series", "trained → tested", *(f"AUC ({group})" for group in GROUPS))
    for series, trained, tested in (("A", RAW, RAW), ("A", RAW, FLAVORS), ("B", FLAVORS, FLAVORS)):
        for name in reversed(COHORTS):
            kind = RawLoader if tested == RAW else SeventhFlavorLoader
            scores = scores_of(trained_on(run, name, trained), danish, kind)
            yield result(series, f"{name} {trained} → D {tested}", scores, danish)

    raw, processed = dutch[RAW], dutch[TABLE_LOOK]
    yield result("C", "D raw → N raw", scores_of(trained_on(run, "D", RAW), raw, RawLoader), raw)
    for by in (RAW, FLAVORS):
        yield result("C", f"D {by} → N proc", scores_of(trained_on(run, "D", by), processed), processed)

    both = train(run, "both", run.curated, run.loader)
    texture = scores_of(both, danish, SeventhFlavorLoader)
    yield result("D", "D&N flav → D flav", texture, danish)
    network = fit_risk_factors(run.intake.women, pd.concat(fold.scores for fold in both.folds), RECIPE.seed)
    assert network
    combined = pd.Series(network(factors_of(danish.intake.women, texture)).numpy())
    yield result("D", "D&N flav, risk factors → D flav", combined, danish)


def shuffles(run: Run, test: Run) -> Iterator[str]:
    """Outcomes are dealt out anew before matching, and one fold is fitted. A leak would lift its AUCs."""
    women = run.intake.women.query("cohort == 1 and fit_for_training")
    in_validation, in_test = [], []
    for number in range(SHUFFLES):
        rng = seeded(RECIPE.seed, "shuffle", number)
        labels = women[["outcome", "usable_views"]].sample(frac=1, random_state=rng).set_axis(women.index)
        shuffled = women.assign(**labels)
        shuffled = shuffled.join(identify_noise(shuffled, RECIPE.curation, rng))
        model = train(run, f"shuffle {number}", shuffled, run.loader, folds=FOLDS[:1])
        in_validation.append(model.folds[0].history["all cancers"].iloc[-1])
        in_test.append(auc(scores_of(model, test), is_case(test)))
    yield heading(f"{SHUFFLES} label shuffles, tested on", "mean AUC (95% CI)")
    for name, aucs in (("the validation fold's shuffled labels", in_validation), ("other women", in_test)):
        yield row(name, with_interval(np.mean(aucs), stats.ttest_1samp(aucs, 0.5).confidence_interval()))


def main(folder: Path) -> None:
    run = prepared(folder, COHORTS, RAW)
    danish = prepared(folder, ["D-tst"], RAW)
    dutch = {look: prepared(folder, ["N-tst"], look) for look in (RAW, *LOOKS)}
    for table in (unseen_looks(run, dutch), table_1(run, danish, dutch), shuffles(run, dutch[TABLE_LOOK])):
        print("\n".join(table), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
