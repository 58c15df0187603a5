"""`breastrisk cut-points`"""

import json
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import InputError
from engine.mammography.categories import fit_cut_points


def cut_points(
    results: Annotated[
        list[Path],
        typer.Argument(
            help="The output of `assess --json` for consecutive screening mammograms.",
            exists=True,
            dir_okay=False,
            show_default=False,
        ),
    ],
) -> None:
    """Fit the density categories' cut points to your own screening population."""
    densities = {uid: density for path in results for uid, density in _densities(path).items()}
    fitted = fit_cut_points(list(densities.values()))
    print(f"# From {len(densities):,} mammograms. Put this in the site's settings file.")
    print(f"[assessment]\ndensity_cut_points_pct = {list(fitted)}")


def _densities(path: Path) -> dict[str, float]:
    """By study, so that one that was assessed twice counts once. Phantoms do not count."""
    found = {}
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        try:
            study = json.loads(line)
            density = study["percent_density"]
            if density is not None and not 0 <= density <= 100:
                raise ValueError(density)
            if density is not None and not study.get("phantom"):
                found[study["study_uid"]] = density
        except KeyError, TypeError, ValueError:
            raise InputError(f"{path}, line {number}: this is not a line of `assess --json`.") from None
    return found
