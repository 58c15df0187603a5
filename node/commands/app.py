"""The `breastrisk` command. Each command imports what it needs when it runs, so that all start quickly."""

import sys
from typing import Annotated

import typer

from engine.errors import InputError
from engine.version import NAME, VERSION
from node.commands.assess import assess
from node.commands.cut_points import cut_points
from node.commands.demo import demo
from node.commands.doctor import doctor
from node.commands.erase import erase
from node.commands.evaluate import evaluate
from node.commands.fetch import fetch
from node.commands.flavorize import flavorize
from node.commands.phantoms import phantoms
from node.commands.retry import retry
from node.commands.serve import serve
from node.commands.standardize import standardize
from node.commands.status import status
from node.commands.train_mri import train_mri
from node.commands.train_texture import train_texture
from node.commands.worker import worker

_MODELS = "Train and validate"
_PANELS = {
    "Assess": (demo, assess),
    "Run a node": (serve, worker, doctor, status, retry, fetch, erase),
    _MODELS: (evaluate, standardize, cut_points, flavorize, phantoms),
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)

train = typer.Typer(no_args_is_help=True, help="Train a model bundle on a cohort.")
train.command("texture")(train_texture)
train.command("mri")(train_mri)
app.add_typer(train, name="train", rich_help_panel=_MODELS)


def _print_version(asked: bool) -> None:
    if asked:
        print(NAME, VERSION)
        raise typer.Exit


@app.callback()
def _breastrisk(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Breast density, regions of concern and breast cancer risk, from mammograms and breast MRI."""


def main() -> None:
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
