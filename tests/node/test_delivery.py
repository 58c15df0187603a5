"""Destinations that are down, choosy, slow or many."""

import socket

import pytest
from pydicom import uid

from node.associations import Unreachable
from node.delivery import check
from node.ledger import State, outbox
from node.peers import Destination
from tests.node.rig import Pacs, mammogram

WITH_SEG = ("report", "segmentation")


def modalities(pacs):
    return sorted(dataset.Modality for dataset in pacs.received)


def test_a_pacs_that_takes_only_implicit_vr_gets_everything(start, stack):
    pacs = stack.enter_context(Pacs([uid.ImplicitVRLittleEndian]))
    node = start(destinations=[pacs.address], kinds=(*WITH_SEG, "summary", "regions"))
    node.receive(mammogram())
    node.run()
    assert node.study.state == State.ASSESSED
    assert len(pacs.received) == len(node.ledger.result(node.study.id).files) == 7
    assert {dataset.file_meta.TransferSyntaxUID for dataset in pacs.received} == {uid.ImplicitVRLittleEndian}
    assert all(dataset.pixel_array.any() for dataset in pacs.received if "PixelData" in dataset)


def test_with_one_destination_down_the_other_gets_everything_and_the_first_catches_up(start, pacs, stack):
    down = Pacs()
    node = start(destinations=[{"name": "down", "address": down.address}, pacs.address])
    for name in range(5):
        node.receive(mammogram(name))
        node.run()
    node.expire(after_days=100)
    assert len(pacs.received) == 5
    assert node.ledger.counts()[State.DELIVERING] == 5
    [backlog] = [backlog for backlog in node.ledger.backlogs() if backlog.studies]
    assert (backlog.destination, backlog.studies, backlog.last_error) == ("down", 5, "cannot be reached")
    stack.enter_context(down)
    node.run(after_s=61)
    assert sorted(down.attempts) == sorted(pacs.attempts)
    assert node.ledger.counts()[State.ASSESSED] == 5


def test_a_pacs_that_accepts_the_connection_and_never_answers_holds_up_no_other(start, pacs):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        address = f"MUTE@127.0.0.1:{mute.getsockname()[1]}"
        node = start(destinations=[{"name": "mute", "address": address, "timeout_s": 0.2}, pacs.address])
        node.receive(mammogram())
        node.run()
    assert len(pacs.received) == 1
    assert (node.study.state, node.study.reason) == (State.DELIVERING, "mute does not answer.")


@pytest.mark.parametrize("status", [0xA700, 0xA900, 0xC000, 0x0122])
def test_a_failure_status_is_retried_with_back_off_and_the_same_bytes(node, pacs, status):
    pacs.answer = lambda _: status
    node.receive(mammogram())
    for _ in range(6):
        node.run()
    assert node.study.state == State.DELIVERING
    assert f"pacs answers {status:04X}" in node.study.reason
    assert node.events().count("not delivered") == 1
    tried = len(pacs.attempts)
    node.run(after_s=2)
    assert len(pacs.attempts) == tried
    pacs.answer = lambda _: 0
    node.run(after_s=3600)
    assert (node.study.state, node.study.reason, len(set(pacs.attempts))) == (State.ASSESSED, "", 1)


def test_a_warning_counts_as_delivered_and_is_noted(node, pacs):
    pacs.answer = lambda _: 0xB000
    node.receive(mammogram())
    node.run()
    node.run()
    assert (node.study.state, len(pacs.attempts)) == (State.ASSESSED, 1)
    assert "warning" in node.events()


def test_one_study_that_is_turned_away_does_not_block_the_rest(node, pacs):
    unwanted = mammogram("unwanted")
    pacs.answer = lambda dataset: 0xC000 if dataset.PatientID == unwanted[0].PatientID else 0
    node.receive(unwanted + mammogram())
    node.run()
    assert [study.state for study in node.ledger.newest()] == [State.ASSESSED, State.DELIVERING]


def test_a_refused_class_waits_until_the_settings_stop_sending_it(start, stack):
    pacs = stack.enter_context(Pacs(without=[uid.SegmentationStorage]))
    destination = {"name": "pacs", "address": pacs.address}
    node = start(destinations=[destination], kinds=WITH_SEG)
    node.receive(mammogram())
    node.run()
    node.run()
    assert (modalities(pacs), node.study.reason) == (["SR"], "pacs does not take Segmentation Storage.")
    node.crash()
    node = start(destinations=[destination | {"kinds": ["report"]}])
    assert node.study.state == State.ASSESSED


def test_each_destination_gets_its_kinds_from_its_senders(start, pacs, stack):
    viewer, annex = stack.enter_context(Pacs()), stack.enter_context(Pacs())
    node = start(
        kinds=WITH_SEG,
        destinations=[
            {"address": pacs.address, "kinds": ["report"]},
            {"address": viewer.address, "kinds": ["segmentation"], "senders": ["MAIN"]},
            {"address": annex.address, "senders": ["ANNEX"]},
        ],
    )
    node.receive(mammogram(), calling="MAIN")
    node.run()
    assert (modalities(pacs), modalities(viewer), modalities(annex)) == (["SR"], ["SEG"] * 4, [])


def test_research_results_never_reach_a_clinical_destination_even_after_a_restart(start, pacs, stack):
    lab = Pacs()
    destinations = [pacs.address, {"address": lab.address, "research": True}]
    node = start(destinations=destinations, assessment={"research": True})
    node.receive(mammogram())
    node.run()
    node.crash()
    stack.enter_context(lab)
    node = start(destinations=destinations)
    node.run()
    assert (len(pacs.attempts), len(lab.received), node.study.state) == (0, 1, State.ASSESSED)


def test_a_study_that_no_destination_takes_says_so(start):
    node = start(destinations=[])
    node.receive(mammogram())
    node.run()
    assert (node.study.state, node.study.reason) == (State.ASSESSED, "No destination takes its results.")


def test_a_mended_address_gets_the_backlog_and_the_old_one_waits_until_it_is_forgotten(start, pacs):
    wrong = Pacs().address
    node = start(destinations=[wrong])
    node.receive(mammogram())
    node.run()
    node.crash()
    node = start()
    node.run(after_s=0)
    assert (len(pacs.received), node.study.state) == (1, State.DELIVERING)
    assert outbox.forget(node.ledger, wrong) == 1
    assert node.study.state == State.ASSESSED


def test_check_tells_a_pacs_that_answers_from_one_that_does_not(pacs):
    check(Destination(name="up", address=pacs.address), "BREASTRISK")
    with pytest.raises(Unreachable, match="cannot be reached"):
        check(Destination(name="down", address=Pacs().address), "BREASTRISK")
