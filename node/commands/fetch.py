"""`breastrisk fetch`"""

import os
import sys
from collections import Counter
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import InputError
from engine.terms import Modality
from node.commands.options import Config, Data

_DAY = ["%Y-%m-%d"]


def fetch(
    table: Annotated[
        Path | None, typer.Argument(help="A cohort's table, CSV or Excel.", show_default=False)
    ] = None,
    first: Annotated[datetime | None, typer.Option("--from", formats=_DAY, help="Or: the first day.")] = None,
    last: Annotated[
        datetime | None, typer.Option("--to", formats=_DAY, help="The last day.", show_default="today")
    ] = None,
    modality: Annotated[Modality | None, typer.Option(show_default="MG for days, both for a table")] = None,
    description: Annotated[str, typer.Option(help="Only studies with this in their description.")] = "",
    out: Annotated[Path | None, typer.Option(help="Only copy the images here: assess nothing.")] = None,
    config: Config = None,
    data: Data = None,
) -> None:
    """Pull studies from the archive, to be assessed or for training. Run it again to resume."""
    from node import logs
    from node.archive import Retriever
    from node.associations import Unreachable
    from node.fetching import Fetcher, queries_for_days, queries_for_table
    from node.ledger import Ledger
    from node.listener.intake import Intake
    from node.lock import is_running
    from node.settings import load_settings
    from node.spool import Spool
    from training.progress import track

    if bool(table) == bool(first or last) or (last and not first):
        raise InputError("Give either a table or --from.")
    settings = load_settings(config, data=data)
    if not settings.archive:
        raise InputError("Name the PACS to pull from under [archive] in the settings.")
    # Otherwise the images may reach a node that does not expect them, and pass for the clinic's own.
    if settings.archive.retrieve == "move" and not is_running(settings.data):
        raise InputError(
            f"C-MOVE needs the node, and none is running in {settings.data}. "
            "Start it, or name its folder with --data or --config."
        )
    queries = list(queries_for_table(table)) if table else []
    if first:
        queries = queries_for_days(first.date(), (last or datetime.now()).date())
    modalities = [modality] if modality else list(Modality) if table else [Modality.MAMMOGRAPHY]
    logs.configure("warning")
    os.umask(0o077)

    tally = Counter(dict.fromkeys(("pulled", "already here", "not found", "failed"), 0))
    with Ledger(settings.data, create=bool(out)) as ledger:
        retriever = Retriever(settings.archive, Intake(settings, Spool(settings.data).create(), ledger))
        fetcher = Fetcher(retriever, out)
        for name, keys in track(queries, "Fetching", len(queries)):
            try:
                matches = retriever.find(**keys)
            except Unreachable as error:
                raise InputError(f"The archive {error}. Run this again to go on from {name}.") from error
            matches = [
                m for m in matches if m.may_be(*modalities) and description.lower() in m.description.lower()
            ]
            if table and not matches:
                tally["not found"] += 1
                print(f"{name}: the archive has no such study.", file=sys.stderr)
            for match in matches:
                try:
                    tally["pulled" if fetcher.fetch(match.uid) else "already here"] += 1
                except Unreachable as error:
                    tally["failed"] += 1
                    print(f"{name}: the archive {error}.", file=sys.stderr)
    print(", ".join(f"{count} {what}" for what, count in tally.items()) + ".")
    raise typer.Exit(1 if tally["failed"] else 0)
