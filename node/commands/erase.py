"""`breastrisk erase`"""

from typing import Annotated

import typer

from engine.errors import InputError
from node.commands.options import Config, Data


def erase(
    patient_id: Annotated[str, typer.Argument(help="Exactly as her studies carry it.", show_default=False)],
    config: Config = None,
    data: Data = None,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase all that the node holds of one patient. What has reached the PACS stays there."""
    from node import retention
    from node.ledger import Ledger
    from node.settings import load_settings
    from node.spool import Spool

    folder = load_settings(config, data=data).data
    with Ledger(folder) as ledger:
        studies = ledger.studies_of(patient_id) if patient_id else []
        if not studies:
            raise InputError("The node holds nothing under that patient ID.")
        if not yes:
            unfinished = sum(not study.finished_at for study in studies)
            typer.confirm(
                f"Studies: {len(studies)}, {unfinished} not yet delivered. Erase for good?", abort=True
            )
        print(f"Studies erased: {retention.erase(ledger, Spool(folder), patient_id)}.")
