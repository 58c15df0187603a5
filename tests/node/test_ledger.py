import sqlite3

import pytest

from engine.errors import InputError
from node import retention
from node.ledger import Ledger, State, arrivals, database, outbox, progress
from node.spool import Spool


def fill(ledger, studies):
    """Finished studies whose images are gone, each with an event and a delivery."""
    with ledger.transaction():
        ledger.execute(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)"
            " INSERT INTO studies (uid, accession_number, state, first_received_at, received_at, finished_at,"
            " in_spool) SELECT '1.2.' || i, 'A' || i, 'assessed', i, i, i, 0 FROM n",
            studies,
        )
        ledger.execute("INSERT INTO patients SELECT id, 'P' || id FROM studies")
        ledger.execute("INSERT INTO events SELECT NULL, id, 0, 'received', '' FROM studies")
        ledger.execute("INSERT INTO deliveries (study, destination, path) SELECT id, 'pacs', '' FROM studies")
        ledger.execute("INSERT INTO destinations (name) VALUES ('pacs')")


def steps_for_everyday_work(folder, studies):
    """SQLite's own count of the instructions that it ran, which no load on the machine can change."""
    spool, steps = Spool(folder).create(), []
    with Ledger(folder, create=True) as ledger:
        fill(ledger, studies)
        ledger._connection.set_progress_handler(lambda: steps.append(1), 1)
        texts = dict.fromkeys(("study_uid", "sop_instance_uid", "patient_id", "accession_number"), "new")
        arrival = arrivals.Arrival(
            **texts, study_date="", sender="A", queue="MG", path=folder, has_pixels=True
        )
        arrivals.add(ledger, arrival, 0, 10)
        assert ledger.counts()[State.ASSESSED] == studies
        assert len(ledger.newest()) == len(ledger.newest(State.ASSESSED, before=500)) == 50
        assert not ledger.newest(State.FAILED)
        assert ledger.search("A7") == ledger.search("1.2.7") == ledger.studies_of("P7") == [ledger.study(7)]
        assert (len(ledger.timeline(7)), ledger.timeline(None), ledger.result(7)) == (1, [], None)
        assert [backlog.objects for backlog in ledger.backlogs()] == [0]
        assert len(progress.due(ledger, "MG", 8)) == 1
        assert progress.next_queued(ledger, "MG", 1) == progress.assessing(ledger, "MG") == []
        assert not outbox.waiting(ledger, "pacs", 8)
        outbox.resume(ledger, [])
        retention.expire(ledger, spool, 14)
        retention.sweep(ledger, spool)
        assert retention.erase(ledger, spool, "P7") == 1
    return len(steps)


@pytest.mark.parametrize("studies", [10_000, pytest.param(1_000_000, marks=pytest.mark.slow)])
def test_a_large_ledger_takes_no_more_steps_than_one_of_a_thousand_studies(tmp_path, studies):
    assert steps_for_everyday_work(tmp_path / "large", studies) <= steps_for_everyday_work(
        tmp_path / "small", 1000
    )


def test_reading_never_makes_a_ledger(tmp_path):
    with pytest.raises(InputError, match="No node has run"):
        Ledger(tmp_path)
    assert not list(tmp_path.iterdir())


def test_an_older_ledger_is_upgraded_only_by_a_node_and_a_newer_one_is_refused(tmp_path, monkeypatch):
    with Ledger(tmp_path, create=True) as ledger:
        fill(ledger, 3)
    with monkeypatch.context() as patch:
        patch.setattr(database, "STEPS", (*database.STEPS, "CREATE TABLE later (x)"))
        with pytest.raises(InputError, match="older version"):
            Ledger(tmp_path)
        with Ledger(tmp_path, create=True) as ledger:
            assert (len(ledger.newest()), ledger.execute("SELECT * FROM later")) == (3, [])
    with pytest.raises(InputError, match="newer version"):
        Ledger(tmp_path, create=True)


def test_a_transaction_that_fails_leaves_nothing(tmp_path):
    with Ledger(tmp_path, create=True) as ledger:
        with pytest.raises(sqlite3.IntegrityError), ledger.transaction():  # noqa: PT012
            ledger.note(None, "first")
            ledger.note(99, "of no study")
        assert not ledger.timeline(None)
