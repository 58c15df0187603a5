"""Works through one destination's queue."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

from node.associations import Unreachable
from node.ledger import Ledger, State, outbox, progress
from node.logs import describe, log
from node.peers import Destination
from node.spool import Spool

_FILES_AT_A_TIME = 40


def _protocol(destination: Destination) -> ModuleType:
    return import_module("node.delivery.web" if destination.is_web else "node.delivery.dimse")


def check(destination: Destination, ae_title: str) -> None:
    """Raises Unreachable unless the destination answers a C-ECHO, or a search if it is a web service."""
    _protocol(destination).check(destination, ae_title)


@dataclass(frozen=True)
class Courier:
    destination: Destination
    ae_title: str
    spool: Spool
    ledger: Ledger

    def step(self) -> bool:
        parcels = outbox.waiting(self.ledger, self.destination.name, _FILES_AT_A_TIME)
        if not parcels:
            return False
        paths = {parcel: self.spool.root / parcel.path for parcel in parcels}
        if lost := {parcel.study for parcel, path in paths.items() if not path.exists()}:
            for study in filter(None, map(self.ledger.study, lost)):
                if study.state == State.DELIVERING:
                    progress.renew(self.ledger, study, "its result files are gone from the spool")
            return True
        parcel = parcels[0]
        try:
            with _protocol(self.destination).connect(
                self.destination, self.ae_title, [*paths.values()]
            ) as store:
                for parcel, path in paths.items():
                    if outbox.is_wanted(self.ledger, parcel):
                        self._record(parcel, *store(path))
        except Exception as error:
            why = str(error) if isinstance(error, Unreachable) else f"could not be sent to: {describe(error)}"
            log.warning("not delivered", study=parcel.study, destination=parcel.destination, reason=why)
            outbox.unreachable(self.ledger, parcel, why)
        return True

    def _record(self, parcel: outbox.Parcel, taken: bool, remark: str) -> None:
        if not taken:
            log.warning("not delivered", study=parcel.study, destination=parcel.destination, reason=remark)
            outbox.turned_away(self.ledger, parcel, remark)
        elif outbox.delivered(self.ledger, parcel, remark):
            log.info("study delivered", study=parcel.study, destination=parcel.destination)
