"""`breastrisk retry`"""

from typing import TYPE_CHECKING, Annotated

import typer

from engine.errors import InputError
from node.commands.options import Config, Data
from node.commands.status import find_studies

if TYPE_CHECKING:
    from node.ledger import Ledger, StudyRecord
    from node.spool import Spool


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
    from node.ledger import Ledger, State, outbox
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
            print(f"Deliveries to {forget} given up: {outbox.forget(ledger, forget)}.")
            return
        named = [study for name in studies or () for study in find_studies(ledger, name)]
        for study in named or ledger.select("WHERE state = ? AND in_spool", State.FAILED):
            print(f"Study {study.id} {_retry(ledger, spool, study, send_again)}.")
        outbox.hurry(ledger)
        print(f"Deliveries due now: {sum(backlog.studies for backlog in ledger.backlogs())}.")


def _retry(ledger: Ledger, spool: Spool, study: StudyRecord, send_again: bool) -> str:
    from node.ledger import outbox, progress

    if not study.finished_at:
        return f"is still {study.state}"
    if not study.in_spool:
        return "has had its images deleted: send it to the node again"
    if not send_again:
        progress.reopen(ledger, study, "by request", inputs="")
        return "will be assessed again"
    result = ledger.result(study.id)
    if result and not all((spool.root / file["path"]).exists() for file in result.files):
        progress.renew(ledger, study, "by request, for new results")
        return "will get new results, as its old ones have been deleted"
    return (
        "will be sent again" if outbox.send_again(ledger, study) else "has nothing that a destination takes"
    )
