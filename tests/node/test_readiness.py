"""When a study counts as having arrived."""

import time

import pytest

from node.ledger import Purpose, State, arrivals
from tests.node.rig import chest_ct, mammogram, mri_exam
from tests.node.senders import Wire, encode, evidence_of
from tests.system.programs import wait_for


def state_after(node, seconds):
    node.dispatch(seconds)
    return node.study.state


def test_four_views_wait_a_minute(node):
    node.receive(mammogram())
    assert state_after(node, 30) == State.RECEIVING
    assert state_after(node, 31) == State.ASSESSING


def test_three_views_wait_half_an_hour(node):
    node.receive(mammogram()[:3])
    assert state_after(node, 1700) == State.RECEIVING
    assert node.study.reason == "Waiting for more images."
    assert state_after(node, 101) == State.ASSESSING


def test_a_usable_mri_waits_five_minutes(node):
    node.receive(mri_exam())
    assert state_after(node, 240) == State.RECEIVING
    assert state_after(node, 61) == State.ASSESSING
    assert node.study.queue == "MR"


def test_one_association_for_each_image_gives_one_result(node, pacs):
    views = mammogram()
    for view in views:
        node.receive([view])
        node.run(after_s=100 if view is not views[-1] else 61)
    assert [evidence_of(report) for report in pacs.received] == [{view.SOPInstanceUID for view in views}]


def test_two_studies_interleaved_on_one_association_give_one_result_each(node, pacs):
    hers, theirs = mammogram("a"), mammogram("b")
    node.receive([view for pair in zip(hers, theirs, strict=True) for view in pair])
    node.run()
    assert len(pacs.received) == 2
    assert {report.PatientID: evidence_of(report) for report in pacs.received} == {
        views[0].PatientID: {view.SOPInstanceUID for view in views} for views in (hers, theirs)
    }


def test_a_transfer_slower_than_the_quiet_period_holds_its_own_study_and_no_other(node, pacs):
    *first, slow = mammogram("slow")
    node.receive(first)
    node.receive(mammogram("other"))
    encoded = encode(slow)
    with Wire(node.port) as wire:
        wire.begin()
        wire.fragment(encoded[:-100])
        wait_for(
            lambda: any(path.stat().st_size > len(encoded) - 100 for path in node.spool.incoming.iterdir())
        )
        node.run()
        node.run()
        assert [report.PatientID for report in pacs.received] == [mammogram("other")[0].PatientID]
        assert wire.finish(encoded[-100:]) == 0
    node.run()
    assert [len(evidence_of(report)) for report in pacs.received] == [4, 4]


def test_a_transfer_with_no_header_yet_holds_its_associations_last_study(node):
    with Wire(node.port) as wire:
        assert wire.store(encode(mammogram()[0])) == 0
        node.wait_for_transfers(0)
        wire.begin()
        node.wait_for_transfers(1)
        assert state_after(node, 2000) == State.RECEIVING


def test_an_idle_association_does_not_hold_a_study_back(node, pacs):
    with Wire(node.port) as wire:
        for view in mammogram():
            assert wire.store(encode(view)) == 0
        node.run(after_s=61)
        assert len(pacs.received) == 1


def test_an_aborted_transfer_leaves_nothing_and_starts_the_quiet_period_again(node):
    views = mammogram()
    node.receive(views)
    node.dispatch(after_s=40)
    wire = Wire(node.port)
    wire.begin()
    wire.fragment(encode(views[0])[:-100])
    node.wait_for_transfers(1)
    wire.socket.close()
    node.wait_for_transfers(0)
    assert len(node.files()) == 4
    assert state_after(node, 40) == State.RECEIVING
    assert state_after(node, 21) == State.ASSESSING


def test_timers_start_again_after_a_crash(start, clock):
    node = start()
    node.receive(mammogram())
    node.crash()
    clock.skipped_s += 5000
    node = start()
    assert state_after(node, 30) == State.RECEIVING
    assert state_after(node, 31) == State.ASSESSING


def test_silence_does_not_count_while_the_listener_is_down(node):
    node.receive(mammogram())
    node.listening_since = None
    assert state_after(node, 5000) == State.RECEIVING
    node.listening_since = time.time()
    assert state_after(node, 61) == State.ASSESSING


def test_what_follows_an_interrupted_pull_is_not_assessed_until_the_clinic_sends_it(node, pacs):
    views = mammogram()
    pull = arrivals.expecting(node.ledger, views[0].StudyInstanceUID, Purpose.REFERENCE)
    with pytest.raises(KeyboardInterrupt), pull:
        raise KeyboardInterrupt
    node.receive(views)
    node.run()
    assert (node.study.state, pacs.attempts) == (State.REFERENCE, [])
    node.receive(views)
    node.run()
    assert node.study.state == State.ASSESSED


def test_a_chest_ct_gets_a_line_in_the_ledger_and_nothing_else(node, pacs):
    node.receive(chest_ct())
    node.run()
    assert (node.study.state, node.study.reason) == (
        "ignored",
        "This is neither a mammogram nor a breast MRI.",
    )
    assert not pacs.attempts


def test_a_transfer_that_breaks_off_after_a_long_outage_costs_one_quiet_period(node):
    node.receive(mammogram())
    node.dispatch(after_s=20)
    node.clock.skipped_s += 36_000
    node.listening_since = node.clock()
    node.dispatch()
    arrivals.hold(node.ledger, node.study.uid)
    node.run(after_s=61)
    assert node.study.state == State.ASSESSED
