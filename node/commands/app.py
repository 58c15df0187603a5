"""The `breastrisk` command."""

import importlib
import sys
from pathlib import Path

import typer

from engine.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
train = typer.Typer(no_args_is_help=True, help="Train a model bundle on a cohort.")
app.add_typer(train, name="train")

for path in sorted(Path(__file__).parent.glob("*.py")):
    if path.stem not in ("app", "__init__") and f"\ndef {path.stem}(" in path.read_text():
        command = getattr(importlib.import_module(f"node.commands.{path.stem}"), path.stem)
        group = train if path.stem.startswith("train_") else app
        group.command(path.stem.removeprefix("train_").replace("_", "-"))(command)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
