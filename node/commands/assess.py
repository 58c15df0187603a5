"""`breastrisk assess`"""

import sys
from pathlib import Path
from typing import Annotated

import typer

from node.commands.display import print_assessment
from node.commands.options import Config


def assess(
    paths: Annotated[list[Path], typer.Argument(help="DICOM files or folders.", show_default=False)],
    out: Annotated[Path | None, typer.Option(help="Write each study's DICOM results under here.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print one line of JSON for each study.")] = False,
    model: Annotated[list[Path] | None, typer.Option(help="A model bundle. May be repeated.")] = None,
    research: Annotated[bool, typer.Option("--research", help="Show scores that are not validated.")] = False,
    config: Config = None,
    clinical: Annotated[Path | None, typer.Option(help="The clinical table, CSV or Excel.")] = None,
    prior: Annotated[Path | None, typer.Option(help="Her earlier MRI, to compare with.")] = None,
) -> None:
    """Assess studies in files or folders, with no node."""
    from engine.batch import Batch
    from engine.bundle import Standing
    from node.settings import load_settings
    from training.progress import track

    settings = load_settings(config, models=model or None, assessment={"research": research or None})
    options = settings.assessment
    batch = Batch.plan(paths, settings.models, options, clinical or settings.clinical_table, prior, out)
    for problem in batch.problems:
        print(f"Warning: {problem}", file=sys.stderr)
    for bundle in batch.bundles:
        if not options.research and bundle.card.standing is not Standing.VALIDATED:
            print(f"{bundle.folder} is not validated: only --research shows its scores.", file=sys.stderr)

    count, answers, failures = len(batch.studies), batch.run(), 0
    for uid, answer in track(answers, "Assessing", count) if count > 1 else answers:
        if isinstance(answer, Exception):
            failures += 1
            print(f"Error: study {uid} failed. {answer}", file=sys.stderr)
        elif json:
            print(answer.to_json(), flush=True)
        else:
            print_assessment(answer)
    raise typer.Exit(1 if failures else 0)
