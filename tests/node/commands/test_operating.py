"""`status`, `retry` and `erase`, beside a running node."""

import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from engine.errors import InputError
from node.commands.app import app
from node.ledger import State, outbox
from tests.node.rig import Pacs, mammogram
from tests.node.senders import predecessors_of


@pytest.fixture
def command(node):
    def command(*arguments, **keywords):
        arguments = [*arguments, "--data", str(node.settings.data)]
        return CliRunner().invoke(app, arguments, catch_exceptions=False, **keywords).stdout

    return command


@pytest.fixture
def view(node):
    views = mammogram()
    node.receive(views)
    return views[0]


def test_status_says_what_waits_and_why_and_names_no_patient(node, pacs, command, view):
    pacs.answer = lambda _: 0xA700
    node.run()
    overview, story = command("status"), command("status", view.AccessionNumber)
    assert "Node: running\nStudies: 1 delivering" in overview
    assert "pacs answers A700 (out of resources)." in overview
    assert "not delivered" in story
    report = json.loads(command("status", "--json"))
    assert (report["counts"]["delivering"], report["destinations"][0]["studies"]) == (1, 1)
    assert view.PatientID not in overview + story + str(report)
    with pytest.raises(InputError, match="No study"):
        command("status", "%")
    node.crash()
    assert "Node: not running" in command("status")


def test_status_loads_no_heavy_library(node):
    script = "import sys; from node.commands.app import app; app(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, "status", "--data", node.settings.data]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pydicom", "celery", "structlog"} & set(loaded)


def test_retry_assesses_what_failed_and_supersedes_the_failure(node, pacs, command, view, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("engine.pipeline.Assessor.assess", None)
        node.run()
    assert "will be assessed again" in command("retry")
    node.run()
    assert node.study.state == State.ASSESSED
    assert predecessors_of(pacs.received[1]) == {pacs.received[0].SOPInstanceUID}


def test_retry_of_a_good_study_sends_nothing_new_unless_asked_to_send_again(node, pacs, command, view):
    node.run()
    command("retry", view.AccessionNumber)
    node.run()
    assert (len(pacs.attempts), node.events()[-1]) == (1, "unchanged")
    command("retry", view.AccessionNumber, "--send-again")
    node.run()
    assert (pacs.attempts[1], node.study.state) == (pacs.attempts[0], State.ASSESSED)


def test_a_study_whose_results_were_deleted_gets_new_ones_when_they_are_asked_for(node, pacs, command, view):
    node.run()
    node.expire(after_days=15)
    assert "send it to the node again" in command("retry", view.AccessionNumber, "--send-again")
    node.receive(mammogram())
    node.run()
    assert "will get new results" in command("retry", view.AccessionNumber, "--send-again")
    node.run()
    assert predecessors_of(pacs.received[1]) == {pacs.received[0].SOPInstanceUID}


@pytest.mark.parametrize("at_first", ["no destination", "another name", "research"])
def test_results_are_sent_again_by_todays_settings(node, start, pacs, command, view, at_first):
    research = at_first == "research"
    earlier = {"name": "pacs" if research else "old", "address": pacs.address, "research": research}
    node.crash()
    node = start(destinations=[earlier] * (at_first != "no destination"), assessment={"research": research})
    node.run()
    node.crash()
    pacs.received.clear()
    node = start()
    said = command("retry", view.AccessionNumber, "--send-again")
    node.run()
    assert ("will be sent again" in said, len(pacs.received)) == ((False, 0) if research else (True, 1))
    assert node.study.state == State.ASSESSED


def test_a_destination_still_backs_off_after_its_backlog_was_given_up(node, start, command, view):
    node.crash()
    node = start(destinations=[{"name": "down", "address": Pacs().address}])
    command("retry", "--forget", "down")
    node.assess(after_s=1801)
    [parcel] = outbox.waiting(node.ledger, "down", 1)
    for _ in range(9):
        outbox.unreachable(node.ledger, parcel, "cannot be reached")
    assert not outbox.waiting(node.ledger, "down", 1)


def test_retry_ends_a_back_off(node, pacs, command, view):
    pacs.answer = lambda _: 0xA700
    for _ in range(9):
        node.run()
    pacs.answer = lambda _: 0
    command("retry")
    node.deliver()
    assert node.study.state == State.ASSESSED


def test_erase_asks_first(node, command, view):
    assert "1 not yet delivered" in command("erase", view.PatientID, input="n\n")
    assert node.files()
    assert "Studies erased: 1" in command("erase", view.PatientID, "--yes")
    assert not node.files()
