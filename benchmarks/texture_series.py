"""The paper's series A to D on phantoms, with a short recipe: texture_series.py [FOLDER]

Prints its Table 1, paired tests of flavor augmentation on vendor looks that no training saw, and the AUC
after training on shuffled labels. With a folder, a second run reuses what the first finished.
"""

import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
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
from training.texture.fitting import Fitted, Job, fit
from training.texture.intake import Source
from training.texture.learner import Learner
from training.texture.recipe import NO_WEIGHTS, Curation, Fitting, Recipe
from training.texture.run import Run

RECIPE = Recipe(
    geometry=Geometry(rows=104, columns=68, spacing_mm=2.0),
    curation=Curation(controls_per_cancer=2, reference_epochs=1),
    fitting=Fitting(initial_weights=NO_WEIGHTS, epochs=1, learning_rate=2e-4, dropout=(0, 0)),
)
TRAINING_WOMEN, TEST_WOMEN, SHUFFLES = 120, 100, 10
SEEDS = {"D": 11, "N": 12, "D-tst": 13, "N-tst": 14}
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


@dataclass(frozen=True)
class Model:
    folds: list[Fitted]
    training: Intensity

    def scores(self, test: Run, kind: type[Loader] = Loader) -> pd.Series:
        learner = Learner(RECIPE.fitting, test.loader.device)
        batches, scores = plain_batches(test, standardising(test, kind, self.training)), []
        for fitted in self.folds:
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


def prepared(folder: Path, names: Sequence[str], look: str, women: int) -> Run:
    sources = []
    for name in names:
        source = Source(folder / f"{name}-{look}" / "cohort.csv", folder / f"{name}-{look}" / "dicom")
        if not source.table.exists():
            write_cohort(source.table.parent, women, SEEDS[name], cancer_share=0.36, looks=[look])
        sources.append(source)
    run = Run(sources, RECIPE, folder / f"work-{'-'.join(names)}-{look}")
    run.prepare()
    return run


def train(run: Run, name: str, women: pd.DataFrame, loader: Loader, folds: Sequence[int] = FOLDS) -> Model:
    jobs = [Job(name, fold, women, RECIPE, loader, run.work / "series") for fold in folds]
    return Model(list(map(fit, jobs)), loader.statistics.training)


def is_case(test: Run, group: str = "IC or LTC") -> pd.Series:
    return test.intake.women["outcome"].isin(GROUPS[group])


def with_interval(value: float, interval: tuple[float, float]) -> str:
    return "{:.2f} ({:.2f}, {:.2f})".format(value, *interval)


def table_row(series: str, name: str, scores: pd.Series, test: Run) -> str:
    aucs = (delong(scores, is_case(test, group)) for group in GROUPS)
    cells = (with_interval(each.value, each.interval) for each in aucs)
    return f"| {' | '.join([series, name, *cells])} |"


def series(run: Run, danish: Run, dutch: dict[str, Run]) -> list[str]:
    """As in the paper, every woman who is not positive is negative, whatever other cancer she has."""
    loaders = {RAW: standardising(run, RawLoader), FLAVORS: run.loader}
    models = {
        (name, look): train(run, f"{name} {look}", run.curated[run.curated["cohort"] == cohort], loader)
        for cohort, name in enumerate("DN", 1)
        for look, loader in loaders.items()
    }
    both = train(run, "both", run.curated, run.loader)
    lines = [f"| series | trained → tested | {' | '.join(f'AUC ({g})' for g in GROUPS)} |", "|---" * 5 + "|"]
    for letter, trained, tested in (("A", RAW, RAW), ("A", RAW, FLAVORS), ("B", FLAVORS, FLAVORS)):
        for name in "ND":
            scores = models[name, trained].scores(danish, RawLoader if tested == RAW else SeventhFlavorLoader)
            lines.append(table_row(letter, f"{name} {trained} → D {tested}", scores, danish))

    lines.append(table_row("C", "D raw → N raw", models["D", RAW].scores(dutch[RAW], RawLoader), dutch[RAW]))
    on_look = {(by, look): models["D", by].scores(dutch[look]) for by in loaders for look in LOOKS}
    lines += [
        table_row("C", f"D {by} → N proc", on_look[by, TABLE_LOOK], dutch[TABLE_LOOK]) for by in loaders
    ]

    texture = both.scores(danish, SeventhFlavorLoader)
    network = fit_risk_factors(run.intake.women, pd.concat(fold.scores for fold in both.folds), RECIPE.seed)
    assert network
    combined = pd.Series(network(factors_of(danish.intake.women, texture)).numpy())
    lines.append(table_row("D", "D&N flav → D flav", texture, danish))
    lines.append(table_row("D", "D&N flav, risk factors → D flav", combined, danish))

    lines += ["", "| unseen look | raw only | flavors | difference (95% CI) | paired p |", "|---" * 5 + "|"]
    for look in LOOKS:
        raw, flavored, cases = on_look[RAW, look], on_look[FLAVORS, look], is_case(dutch[look])
        gain = paired_test(flavored, raw, cases)
        interval = with_interval(gain.value, gain.interval)
        lines.append(
            f"| {look} | {auc(raw, cases):.2f} | {auc(flavored, cases):.2f} | {interval} | {gain.p:.2g} |"
        )
    return lines


def shuffles(run: Run, test: Run) -> list[str]:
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
        in_test.append(auc(model.scores(test), is_case(test)))
    lines = [f"| {SHUFFLES} label shuffles, tested on | mean AUC (95% CI) |", "|---|---|"]
    for name, aucs in (("the validation fold's shuffled labels", in_validation), ("other women", in_test)):
        interval = stats.ttest_1samp(aucs, 0.5).confidence_interval()
        lines.append(f"| {name} | {with_interval(np.mean(aucs), interval)} |")
    return lines


def main(folder: Path) -> None:
    run = prepared(folder, ["D", "N"], RAW, TRAINING_WOMEN)
    danish = prepared(folder, ["D-tst"], RAW, TEST_WOMEN)
    dutch = {look: prepared(folder, ["N-tst"], look, TEST_WOMEN) for look in (RAW, *LOOKS)}
    print(*series(run, danish, dutch), "", sep="\n", flush=True)
    print(*shuffles(run, dutch[TABLE_LOOK]), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
