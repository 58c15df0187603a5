"""The paper's flow chart (figure 1) and convergence plots (figure 5)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from training.cohort import Outcome
from training.texture.fitting import POSITIVES, Fitted

_GROUP_NAMES = dict(zip(Outcome, ("healthy", "screen-detected", "interval", "long-term"), strict=True))


@dataclass(frozen=True)
class Step:
    """A box of the flow chart, with those who were left out on the way to it."""

    left_out: Mapping[str, int]
    lines: Sequence[str]

    @property
    def reasons(self) -> list[str]:
        return [f"− {count:,} {reason}" for reason, count in self.left_out.items() if count]

    def __str__(self) -> str:
        return "\n".join([*(f"    {reason}" for reason in self.reasons), ": ".join(self.lines)])


def flow(rows: pd.DataFrame, curated: pd.DataFrame | None = None) -> list[Step]:
    """One cohort's way from its `Intake.rows`, as far as the matched sets when there are any."""

    def step(left_out: Mapping[str, int], women: pd.DataFrame, title: str) -> Step:
        groups = ", ".join(
            f"{(women['outcome'] == key).sum():,} {name}" for key, name in _GROUP_NAMES.items()
        )
        return Step(left_out, [f"{len(women):,} women {title}", groups])

    with_images = rows[rows["fit_for_training"].notna()]
    fit = with_images[with_images["exclusion"].isna()]
    steps = [
        Step({}, [f"{len(rows):,} rows in the table"]),
        step(rows.drop(with_images.index)["exclusion"].value_counts().to_dict(), with_images, "with images"),
        step(with_images["exclusion"].value_counts().to_dict(), fit, "in the five folds"),
    ]
    if curated is not None:
        fit = curated.loc[fit.index]
        healthy, filtered, matched = (
            fit["outcome"] == Outcome.HEALTHY,
            fit["filtered"],
            fit["matched_to"] >= 0,
        )
        validation_only = {
            "healthy with the highest reference risk (validation only)": (filtered & healthy).sum(),
            "cancers with the lowest reference risk (validation only)": (filtered & ~healthy).sum(),
            "unmatched (validation only)": (~filtered & ~matched).sum(),
        }
        steps.append(step(validation_only, fit[matched], "trained on"))
    return steps


def draw_flow(steps: Sequence[Step], path: Path) -> None:
    """Positions are in lines of text, from the top."""
    figure = Figure()
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, 1))
    axes.set_axis_off()
    box = {"boxstyle": "round,pad=0.5", "facecolor": "#eaf1f8", "edgecolor": "#33587d"}
    arrow = {"arrowstyle": "->", "color": "#33587d"}
    line = 1.0
    for number, step in enumerate(steps):
        if number:
            gap = len(step.reasons) + 3
            axes.annotate("", (0.28, line + gap - 0.5), (0.28, line + 0.4), arrowprops=arrow)
            if step.reasons:
                middle = line + gap / 2
                axes.annotate("", (0.39, middle), (0.28, middle), arrowprops=arrow)
                axes.text(
                    0.4, middle, "\n".join(step.reasons), va="center", bbox=box | {"facecolor": "white"}
                )
            line += gap
        axes.text(0.28, line, "\n".join(step.lines), ha="center", va="top", bbox=box)
        line += len(step.lines)
    axes.set_ylim(line + 1, 0)
    figure.set_size_inches(10, (line + 1) / 5.6)
    figure.savefig(path, dpi=120)


def draw_convergence(stages: Mapping[str, Sequence[Fitted]], path: Path) -> None:
    """A row for each stage and a curve for each fold, with a dot on the epoch that was kept."""
    figure = Figure(figsize=(4 * len(POSITIVES), 3 * len(stages)), layout="constrained")
    grid = figure.subplots(len(stages), len(POSITIVES), sharey=True, squeeze=False)
    for row, (stage, folds) in zip(grid, stages.items(), strict=True):
        for axes, group in zip(row, POSITIVES, strict=True):
            for fold, fitted in enumerate(folds, 1):
                axes.plot(
                    fitted.history[group], marker="o", markevery=[fitted.epoch - 1], label=f"fold {fold}"
                )
            axes.set(title=f"{stage}: {group}", xlabel="epoch")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        row[0].set_ylabel("validation AUC")
    grid[0, 0].legend()
    figure.savefig(path, dpi=120)
