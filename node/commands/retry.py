"""`breastrisk retry`"""

from typing import Annotated

import typer

from engine.errors import InputError
from node.commands.options import Config, Data
from node.commands.status import find_studies


def retry(
    studies: Annotated[
        list[str] | None, typer.Argument(help="Accession numbers or UIDs.", show_default="all that failed")
    ] = None,
    config: Config = None,
    data: Data = None,
    send_again: Annotated[
        bool, typer.Option("--send-again", help="Only send the same results again.")
    ] = False,
    forget: Annotated[
        str | None,
        typer.Option(metavar="DESTINATION", help="Give up what waits for a destination that is gone."),
    ] = None,
) -> None:
    """Assess studies again, and try every waiting delivery now."""
    from node.ledger import Ledger, State, outbox, progress
    from node.settings import load_settings
    from node.spool import Spool

    if send_again and not studies:
        raise InputError("Name the studies to send again.")
    spool = Spool(folder := load_settings(config, data=data).data)
    with Ledger(folder) as ledger:
        if forget:
            if forget not in (names := [backlog.destination for backlog in ledger.backlogs()]):
                raise InputError(
                    f"There is no destination {forget}. There are: {', '.join(names) or 'none'}."
                )
            print(f"Gave up {outbox.forget(ledger, forget)} studies that waited for {forget}.")
            return
        named = [study for name in studies or () for study in find_studies(ledger, name)]
        for study in named or ledger.select("WHERE state = ? AND in_spool", State.FAILED):
            if not study.finished_at:
                answer = f"is still {study.state}"
            elif not study.in_spool:
                answer = "has had its images deleted: send it to the node again"
            elif send_again:
                result = ledger.result(study.id)
                is_kept = result and all((spool.root / file["path"]).exists() for file in result.files)
                is_queued = is_kept and outbox.send_again(ledger, study)
                answer = "will be sent again" if is_queued else "has nothing that can be sent again"
            else:
                progress.reopen(ledger, study, "by request", inputs="")
                answer = "will be assessed again"
            print(f"Study {study.id} {answer}.")
        outbox.hurry(ledger)
        print(f"{sum(backlog.studies for backlog in ledger.backlogs())} waiting deliveries are due now.")
