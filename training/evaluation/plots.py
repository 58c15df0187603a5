"""The report's plots, as SVG. Legends and titles are in the page, so no text of the user's gets here."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from training.evaluation.calibration import Agreement
from training.evaluation.discrimination import ScoreFigures
from training.evaluation.operating import Tradeoff
from training.evaluation.roc import FALSE_POSITIVE_RATES, Roc

# Okabe and Ito's colours, with dashes that also tell the curves apart in a grey print.
COLOURS = ("#0b5c8a", "#d55e00", "#009e73", "#b05c92", "#b98000", "#56b4e9", "#555555")
DASHES = ((1, 0), (5, 2), (1.5, 1.5), (6, 1.5, 1.5, 1.5))
_GREY = "#8b97a1"


def roc_plot(scores: Sequence[ScoreFigures], band: Roc | None = None, height: float = 3.5) -> str:
    axes = _axes("1 − specificity", "Sensitivity", height)
    axes.plot([0, 1], [0, 1], color=_GREY, linewidth=0.7)
    if band:
        low, high = band.sensitivities_low, band.sensitivities_high
        axes.fill_between(FALSE_POSITIVE_RATES, low, high, color=COLOURS[0], alpha=0.16, linewidth=0)
    for at, score in reversed(list(enumerate(scores))):
        curve = np.r_[0, FALSE_POSITIVE_RATES], np.r_[0, score.sensitivities]
        colour, dashes = COLOURS[at % len(COLOURS)], DASHES[at % len(DASHES)]
        axes.plot(*curve, color=colour, dashes=dashes, linewidth=1.2 if at else 2, clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1))
    return _data_url(axes)


def effort_plot(tradeoff: Tradeoff, effort: str, precision: str) -> str:
    """The grey line is the precision of choosing at random. Points are numbered as in their table."""
    axes = _axes(effort, precision)
    axes.axhline(tradeoff.precisions[-1], color=_GREY, linewidth=0.7)
    axes.plot(tradeoff.efforts, tradeoff.precisions, color=COLOURS[0], linewidth=1.8)
    for number, point in enumerate(tradeoff.points, 1):
        if point.effort and point.precision:
            place, layer = (point.effort.value, point.precision.value), 100 - number
            axes.plot(*place, "o", color=COLOURS[1], markersize=11, mec="white", clip_on=False, zorder=layer)
            axes.text(
                *place, f"{number}", color="white", size=7, ha="center", va="center_baseline", zorder=layer
            )
    axes.set_xlim(0, 1)
    axes.set_yticks([tick for tick in axes.get_yticks() if 0 <= tick <= 1 + 1e-9])
    return _data_url(axes)


def calibration_plot(bands: Sequence[Agreement]) -> str:
    axes = _axes("Predicted risk", "Observed risk", height=3.2)
    expected, observed = [band.expected for band in bands], [band.observed for band in bands]
    low, high = np.transpose([band.observed_interval for band in bands])
    top = min(1.05 * max(*high, *expected), 1)
    axes.plot([0, top], [0, top], color=_GREY, linewidth=0.7)
    axes.vlines(expected, low, high, color=COLOURS[0], linewidth=1)
    axes.plot(expected, observed, "o", color=COLOURS[0], markersize=4.5, clip_on=False)
    axes.set(xlim=(0, top), ylim=(0, top))
    return _data_url(axes)


def _axes(x_label: str, y_label: str, height: float = 2.7) -> Axes:
    axes = Figure((3.7, height)).add_axes((0.19, 0.45 / height, 0.76, 1 - 0.56 / height))
    axes.set_xlabel(x_label, size=8.5)
    axes.set_ylabel(y_label, size=8.5)
    axes.tick_params(labelsize=8, color=_GREY)
    axes.grid(color="#e6eaed", linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(_GREY)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(lambda value, _: f"{round(100 * value, 4):g}%")
    return axes


def _data_url(axes: Axes) -> str:
    figure, content = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(content, format="svg", metadata={"Date": None}, transparent=True)
    return "data:image/svg+xml;base64," + base64.b64encode(content.getvalue()).decode()
