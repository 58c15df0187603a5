"""breastrisk train mri"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option


def train_mri(
    table: Annotated[
        Path, Argument(help="The cohort, with a row for each breast and exam.", exists=True, dir_okay=False)
    ],
    out: Annotated[Path, Option(help="The folder for the bundle.", file_okay=False)],
    dicom: Annotated[Path | None, Option(help="The folder of DICOM files. By default, the table's.")] = None,
    recipe: Annotated[Path | None, Option(help="A TOML recipe, like config/mri.toml.")] = None,
    work: Annotated[
        Path | None,
        Option(help="The folder for cache and checkpoints. By default, OUT.work.", file_okay=False),
    ] = None,
    stage: Annotated[
        list[str] | None, Option(help="segmenter, diagnostic or risk. Repeatable. By default, all three.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Go on without women who have one.")
    ] = False,
    device: Annotated[str, Option(help="A torch device, such as cuda:1.")] = "auto",
    workers: Annotated[int, Option(min=1, help="Exams prepared at once. Each takes up to 4 GB.")] = 2,
) -> None:
    """Train the MRI segmenter, diagnostic and risk networks on your archive. Run it again to resume."""
    from engine.errors import InputError
    from engine.mri.networks.card import Stage
    from training.mri.recipe import Recipe
    from training.mri.selection import Source
    from training.mri.train import train
    from training.recipes import read_recipe

    if unknown := set(stage or ()) - set(Stage):
        raise InputError(
            f"There is no stage {', '.join(sorted(unknown))}. The stages are {', '.join(Stage)}."
        )
    bundle = train(
        Source(table, dicom or table.parent, skip_bad_rows, workers),
        read_recipe(recipe, Recipe),
        out,
        work or Path(f"{out.resolve()}.work"),
        stages=[Stage(name) for name in stage or Stage],
        device=device,
    )
    for name, statistics in bundle.card.statistics.items():
        typer.echo(f"{name}: {_summary(statistics)}")
    typer.echo(f"Wrote the bundle {out} (standing: {bundle.card.standing}).")


def _summary(statistics: dict[str, Any]) -> str:
    trained = f"trained on {statistics['breasts']} breasts of {statistics['women']} women."
    test = statistics.get("validation") or statistics["cross_validation"]
    if test.get("outlines"):
        return f"{trained} Median Dice {test['median_dice']:.2f} on {test['outlines']} held-out outlines."
    if "auc" not in test:
        return f"{trained} Too few cancers were held out to test it."
    low, high = test["auc_interval"]
    held_out = f"{test['breasts']} held-out breasts, {test['cancers']} with cancer"
    return f"{trained} AUC {test['auc']:.2f} ({low:.2f} to {high:.2f}) on {held_out}."
