"""breastrisk train texture"""

from itertools import cycle
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option


def train_texture(
    tables: Annotated[
        list[Path], Argument(help="A registry table for each cohort.", exists=True, dir_okay=False)
    ],
    out: Annotated[Path, Option(help="The folder for the bundle.", file_okay=False)],
    dicom: Annotated[
        list[Path] | None,
        Option(help="The folder of DICOM files: one for all tables, or one each. By default, the table's."),
    ] = None,
    recipe: Annotated[Path | None, Option(help="A TOML recipe. By default, the paper's.")] = None,
    work: Annotated[
        Path | None, Option(help="The folder for cache, checkpoints and plots. By default, OUT.work.")
    ] = None,
    prepare: Annotated[bool, Option("--prepare", help="Only check the tables and cache the views.")] = False,
    fold: Annotated[int | None, Option(min=1, max=5, help="Fit only this fold's networks.")] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Go on without women who have one.")
    ] = False,
    device: Annotated[str, Option(help="A torch device, such as cuda:1.")] = "auto",
    processes: Annotated[int | None, Option(min=1, help="For caching views. By default, one a core.")] = None,
) -> None:
    """Train the mammographic texture ensemble on your archive. Run it again to resume."""
    from engine.errors import InputError
    from engine.pools import usable_cores
    from training.recipes import read_recipe
    from training.texture.intake import Source
    from training.texture.recipe import Recipe
    from training.texture.run import Run

    folders = dicom or [table.parent for table in tables]
    if len(folders) not in (1, len(tables)):
        raise InputError("Give --dicom once, or once for each table.")
    if prepare and fold:
        raise InputError("Give --prepare or --fold, not both.")
    sources = [Source(table, folder) for table, folder in zip(tables, cycle(folders))]
    work = work or Path(f"{out.resolve()}.work")
    run = Run(sources, read_recipe(recipe, Recipe), work, device, processes or usable_cores(), skip_bad_rows)
    if prepare:
        run.prepare()
        typer.echo(f"Ready to train. The flow chart, and the fate of each row, are in {work}.")
    elif fold and run.train_fold(fold):
        typer.echo(f"Fold {fold} is done. When all five are, run this without --fold to write the bundle.")
    elif fold:
        typer.echo(f"Fold {fold} has its reference scores. When all five folds have theirs, run this again.")
    else:
        bundle = run.train(out)
        typer.echo(
            f"Wrote the bundle {out} (standing: {bundle.card.standing}). Its plots are in {work}.\n"
            "Next, `breastrisk evaluate` on other women validates it and gives it percentiles."
        )
