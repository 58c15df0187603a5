"""The figures as one HTML page that needs nothing else and runs no script."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from training.evaluation import plots
from training.evaluation.figures import Figures


def render(figures: Figures) -> str:
    environment = Environment(
        loader=PackageLoader("training.evaluation"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"count": "{:,}".format, "fixed": _fixed, "percent": _percent, "p": _p_value}
    return environment.get_template("report.html").render(vars(figures), plots=plots)


def _fixed(value: float, digits: int = 2) -> str:
    return f"{value:z,.{digits}f}".replace("-", "−")


def _percent(fraction: float) -> str:
    """Two decimals near 0 and 100, where an NPV or a risk would otherwise round to certainty."""
    near_an_end = 0 < min(fraction, 1 - fraction) < 0.01
    return f"{min(max(100 * fraction, 0.01), 99.99):.2f}" if near_an_end else f"{100 * fraction:.1f}"


def _p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"
