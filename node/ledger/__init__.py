"""The only record of work: SQLite on local disk. `Ledger` reads it; the sibling modules change it."""

from node.ledger.queries import Ledger
from node.ledger.records import Backlog, Event, Purpose, Result, State, StudyRecord

__all__ = ["Backlog", "Event", "Ledger", "Purpose", "Result", "State", "StudyRecord"]
