"""`breastrisk standardize`"""

from pathlib import Path
from typing import Annotated

import typer

_FEW_VIEWS = 100


def standardize(
    bundle: Annotated[Path, typer.Argument(help="A texture bundle.", show_default=False)],
    paths: Annotated[list[Path], typer.Argument(help="Mammograms: files or folders.", show_default=False)],
    check_half_precision: Annotated[
        bool,
        typer.Option("--check-half-precision", help="Also test whether half precision keeps women's ranks."),
    ] = False,
    device: Annotated[str, typer.Option(help="Where that test runs: cpu, cuda or auto.")] = "auto",
) -> None:
    """Measure each device's image statistics, and store them in the bundle."""
    from engine.bundle import Bundle
    from engine.mammography.texture import standardization
    from engine.options import Options
    from training.progress import track

    opened, options = Bundle.open(bundle), Options(device=device)
    studies = standardization.shuffled_studies(paths)
    result = standardization.standardize(opened, track(studies, "Measuring"), options)
    for name, found in result.measured.items():
        print(f"{name}: mean {found.mean:.3f}, deviation {found.deviation:.3f}, from {found.views} views.")
    for name in sorted(result.kept):
        print(f"{name}: validated, so its statistics stay as they are.")
    for reason, count in result.passed_over.most_common():
        print(f"Studies passed over: {count}. {reason}")
    if any(found.views < _FEW_VIEWS for found in result.measured.values()):
        print(f"Under {_FEW_VIEWS} views say more of the women than of the device. Use more.")

    if check_half_precision:
        check = standardization.check_half_precision(result.bundle, track(studies, "Comparing"), options)
        print(
            f"Half precision {'is allowed' if check.passed else 'is not allowed'} on {check.processor}: "
            f"over {check.women} women, Spearman is {check.spearman:.4f} "
            f"and the largest shift {check.largest_shift_pct:.1f} percentiles."
        )
        raise typer.Exit(0 if check.passed else 1)
