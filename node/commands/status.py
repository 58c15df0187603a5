"""`breastrisk status`"""

import json as encoder
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError
from node.commands.options import Config, Data

if TYPE_CHECKING:
    from node.ledger import Ledger, StudyRecord

_SHOWN = ("id", "uid", "accession_number", "modality", "sender", "state", "reason", "objects", "generation")


def status(
    study: Annotated[
        str | None, typer.Argument(help="Tell one study's story: an accession number or UID.")
    ] = None,
    config: Config = None,
    data: Data = None,
    state: Annotated[
        str | None, typer.Option(help="List only studies in this state, such as failed.")
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="How many studies to list.")] = 10,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show what the node holds and what it is waiting for."""
    from node.ledger import Ledger, State
    from node.lock import is_running
    from node.settings import load_settings
    from node.spool import Spool

    if state and state not in list(State):
        raise InputError(f"--state is one of {', '.join(State)}.")
    settings = load_settings(config, data=data)
    with Ledger(settings.data) as ledger:
        studies = find_studies(ledger, study) if study else ledger.newest(state, limit=limit)
        report = {
            "running": is_running(settings.data),
            "counts": ledger.counts(),
            "workers": [asdict(worker) for worker in Spool(settings.data).workers()],
            "destinations": [asdict(backlog) for backlog in ledger.backlogs()],
            "studies": [
                {key: getattr(found, key) for key in (*_SHOWN, "received_at")}
                | ({"timeline": [asdict(event) for event in ledger.timeline(found.id)]} if study else {})
                for found in studies
            ],
        }
    if json:
        print(encoder.dumps(report))
    else:
        _print(report, overview=not study)


def find_studies(ledger: Ledger, name: str) -> list[StudyRecord]:
    if studies := ledger.search(name):
        return studies
    raise InputError(f"No study has the accession number or UID {name}.")


def _print(report: dict, overview: bool) -> None:
    if overview:
        counts = [f"{count} {state}" for state, count in report["counts"].items() if count]
        workers = [f"{'+'.join(w['queues'])} {'busy' if w['busy'] else 'idle'}" for w in report["workers"]]
        print(f"Node: {'running' if report['running'] else 'not running'}")
        print(f"Studies: {', '.join(counts) or 'none yet'}\nWorkers: {', '.join(workers) or 'none running'}")
        _table(
            ("Destination", "Waiting", "Last delivery", "Last error"),
            [
                (d["destination"], d["studies"], _time(d["last_delivery_at"]), d["last_error"])
                for d in report["destinations"]
            ],
        )
    _table(
        ("Study", "Received", "Accession", "Kind", "State", "Reason"),
        [
            (s["id"], _time(s["received_at"]), s["accession_number"], s["modality"], s["state"], s["reason"])
            for s in report["studies"]
        ],
    )
    for study in report["studies"]:
        events = [
            (_time(event["at"]), event["event"], event["detail"]) for event in study.get("timeline", ())
        ]
        _table((f"Study {study['id']}", "Event", "Detail"), events)


def _table(heads: tuple[str, ...], rows: list[tuple]) -> None:
    """Plain columns, for grep. A cell may come from a DICOM file, so control characters are left out."""
    cells = [
        ["".join(filter(str.isprintable, "-" if cell is None else str(cell))) for cell in row]
        for row in (heads, *rows)
    ]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    if rows:
        print("", *("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in cells), sep="\n")


def _time(at: float | None) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}" if at else "never"
