"""Breast mask and density against drawn masks and radiologists' grades, on held-out women.

python benchmarks/density.py [--pictures DIR] [--tuning]
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable
from operator import contains
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy.stats import bootstrap, spearmanr
from sklearn.metrics import confusion_matrix, roc_auc_score

sys.path.insert(0, str(Path(__file__).parents[1]))

from benchmarks import density_samples as samples
from benchmarks.shared_data import ABSENT, DATA
from engine.errors import Refusal
from engine.mammography import categories
from engine.mammography.findings import Mammogram, ViewDensity
from engine.mammography.measure import measure_mammogram
from engine.options import Options
from engine.terms import Category

TILE = (180, 300)
WORST = 8
COVERAGE = 0.9

Measured = list[tuple[samples.Woman, Mammogram]]


def measure(title: str, women: Iterable[samples.Woman]) -> Measured:
    measured, refused = [], []
    for woman in women:
        with tempfile.TemporaryDirectory() as folder:
            try:
                measured.append((woman, measure_mammogram(woman.study(Path(folder)), Options())))
            except Refusal as refusal:
                refused.append(f"  {woman.name}: {refusal.message}")
    left_out = sum(len(mammogram.left_out) for _, mammogram in measured)
    print(f"\n{title}: {len(measured)} women measured, {left_out} views left out, {len(refused)} refused")
    for line in refused:
        print(line)
    return measured


def report(name: str, statistic: Callable[..., float], *columns: ArrayLike, target: float) -> None:
    value = statistic(*map(np.array, columns))
    low, high = bootstrap(
        columns, statistic, paired=True, n_resamples=500, method="percentile", rng=0
    ).confidence_interval
    verdict = "met" if value >= target else "MISSED"
    print(f"  {name}: {value:.3f} (95% {low:.3f} to {high:.3f}); {target} {verdict}")


def pearson(first: np.ndarray, second: np.ndarray) -> float:
    return np.corrcoef(first, second)[0, 1]


def against_masks(measured: Measured, pictures: Path | None) -> None:
    dice, drawn_pct, tiles = [], [], []
    for woman, mammogram in measured:
        assert woman.drawn
        drawn, [found] = np.asarray(Image.open(woman.drawn).convert("L")), mammogram.views
        placement = found.view.placement
        masks = placement.mask_to_stored(found.view.breast), placement.mask_to_stored(found.pectoral)
        tissue = np.isin(drawn, (samples.DRAWN_FAT, samples.DRAWN_DENSE))
        dice.append((overlap(masks[0], drawn != samples.DRAWN_AIR), overlap(masks[0] & ~masks[1], tissue)))
        drawn_pct.append(100 * np.mean(drawn[tissue] == samples.DRAWN_DENSE))
        label = f"{woman.name} drawn {drawn_pct[-1]:.0f}%\nDice {dice[-1][0]:.3f}"
        tiles.append([*overlay(found, label), tile(placement.upright(drawn), "")])
    with_muscle, without_muscle = np.transpose(dice)
    found_pct = np.array([mammogram.percent_density for _, mammogram in measured])
    report("Dice of the breast", np.mean, with_muscle, target=0.95)
    report("Dice of the breast without muscle", np.mean, without_muscle, target=0.95)
    report("percent density r", pearson, found_pct, drawn_pct, target=0.85)
    print(f"  mean bias: {np.mean(found_pct - drawn_pct):+.1f} points")
    save_worst(pictures, "masks", tiles, -with_muscle)
    save_worst(pictures, "drawn-density", tiles, abs(found_pct - drawn_pct))


def against_grades(measured: Measured, pictures: Path | None, name: str) -> None:
    graded = [(woman, mammogram) for woman, mammogram in measured if woman.grade]
    given = [Category(woman.grade.lower()) for woman, _ in graded]
    estimated = [mammogram.category for _, mammogram in graded]
    grades, estimates = ([list(Category).index(each) for each in column] for column in (given, estimated))
    found_pct = np.array([mammogram.percent_density for _, mammogram in graded])
    report("Spearman", lambda x, y: spearmanr(x, y).statistic, found_pct, grades, target=0.75)
    report("quadratic kappa", kappa, estimates, grades, target=0.65)
    report("dense versus non-dense AUC", lambda x, y: roc_auc_score(y > 1, x), found_pct, grades, target=0.9)
    print_agreement(confusion_matrix(grades, estimates, labels=range(len(Category))))

    roots = np.sqrt([0, *categories.DEFAULT_CUT_POINTS_PCT, 100])
    errors = abs(np.sqrt(found_pct) - np.sqrt(found_pct).clip(roots[:-1][grades], roots[1:][grades]))
    plausible = [mammogram.plausible_categories for _, mammogram in graded]
    covered = np.mean([*map(contains, plausible, given)])
    print(
        f"  the grade is among the plausible categories for {covered:.0%}, "
        f"with {np.mean([*map(len, plausible)]):.1f} categories on average; "
        f"{COVERAGE:.0%} needs a margin of {np.quantile(errors, COVERAGE, method='higher'):.2f}"
    )
    tiles = [overlay(mammogram.views[-1], f"{woman.name} grade {woman.grade}") for woman, mammogram in graded]
    save_worst(pictures, name, tiles, errors)


def print_agreement(counts: np.ndarray) -> None:
    print("  given \\ estimated", *(f"{each:>4}" for each in Category), "share")
    for grade, row in zip(Category, counts, strict=True):
        print(f"  {grade:<17}", *(f"{count:4}" for count in row), f"{row.sum() / counts.sum():5.0%}")
    print(f"  {'share':<17}", *(f"{share:4.0%}" for share in counts.sum(axis=0) / counts.sum()))


def with_own_cut_points(measured: Measured) -> None:
    """As a site would fit them: to these women's densities, without their grades."""
    cuts = categories.fit_cut_points([each.percent_density for _, each in measured], at_least=0)
    pairs = [
        ("ABCD".index(woman.grade), list(Category).index(categories.category(each.percent_density, cuts)))
        for woman, each in measured
        if woman.grade
    ]
    report(f"quadratic kappa with cut points fitted at {cuts}", kappa, *np.transpose(pairs), target=0.65)


def left_against_right(measured: Measured) -> None:
    pairs = [[*each.breast_density_pct.values()] for _, each in measured if len(each.breast_density_pct) == 2]
    report("left against right r", pearson, *np.transpose(pairs), target=0.9)


def kappa(first: np.ndarray, second: np.ndarray) -> float:
    """Cohen's, with quadratic weights."""
    return 1 - np.mean((first - second) ** 2) / np.mean((first[:, None] - second) ** 2)


def overlap(first: np.ndarray, second: np.ndarray) -> float:
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def overlay(found: ViewDensity, label: str) -> list[Image.Image]:
    """The view, and the same with dense tissue in red, muscle in blue and air in green."""
    view = found.view
    low, high = np.percentile(view.image[view.breast], (3, 99.5))
    grey = (255 * (view.image - low) / (high - low)).clip(0, 255).astype(np.uint8)
    tinted = 0.65 * grey[..., None] + 90 * np.stack([found.dense, ~view.breast, found.pectoral], axis=-1)
    return [tile(grey, label), tile(tinted.astype(np.uint8), f"{found.percent_density:.0f}%")]


def tile(pixels: np.ndarray, label: str) -> Image.Image:
    picture = Image.fromarray(pixels).resize(TILE).convert("RGB")
    ImageDraw.Draw(picture).text((3, 3), label, fill="yellow")
    return picture


def save_worst(folder: Path | None, name: str, tiles: list[list[Image.Image]], errors: np.ndarray) -> None:
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        columns = [np.vstack(tiles[index]) for index in np.argsort(-errors)[:WORST]]
        Image.fromarray(np.hstack(columns)).save(folder / f"worst-{name}.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, metavar="DIR", help="write the worst cases here")
    parser.add_argument("--tuning", action="store_true", help="measure the women who are not held out")
    arguments = parser.parse_args()
    pictures, held_out = arguments.pictures, not arguments.tuning
    if not DATA.is_dir():
        sys.exit(ABSENT)
    against_masks(measure("DDSM, film with drawn masks", samples.outlined(held_out)), pictures)
    screening = measure("RSNA 2022, screening", samples.graded("rsna-2022-jpg640", "rsna", held_out))
    against_grades(screening, pictures, "screening")
    with_own_cut_points(screening)
    left_against_right(screening)
    cancers = measure("CDD-CESM, breasts with a cancer", samples.graded("cdd-cesm", "cdd", held_out))
    against_grades(cancers, pictures, "cancers")


if __name__ == "__main__":
    main()
