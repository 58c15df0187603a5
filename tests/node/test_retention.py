import os
import shutil

from engine.pipeline import Assessor
from node import retention
from node.ledger import State
from tests.node.rig import mammogram


def test_images_go_after_the_days_and_the_scores_and_trail_stay(node):
    node.receive(mammogram())
    node.run()
    node.expire(after_days=13)
    assert node.files()
    node.expire(after_days=2)
    assert not list(node.spool.studies.iterdir())
    [(study, result)] = node.ledger.assessed()
    assert (study.state, study.in_spool) == (State.ASSESSED, False)
    assert 0 < result.typed().percent_density < 100
    assert node.events() == ["received", "ready", "assessed", "delivered", "images deleted"]


def test_an_image_that_arrives_just_before_deletion_keeps_the_study(node):
    views = mammogram()
    node.receive(views[:3])
    node.run()
    stale = node.study
    node.receive(views[3:])
    assert not retention.drop_images(node.ledger, node.spool, stale, "too late")
    assert len(node.ledger.objects(stale.id)) == 4


def test_erasure_leaves_no_trace_of_her_on_disk_and_spares_others(node):
    hers, other = mammogram("hers"), mammogram("other")
    node.receive(hers + other)
    node.run()
    assert retention.erase(node.ledger, node.spool, hers[0].PatientID) == 1
    disk = b"".join(path.read_bytes() for path in node.settings.data.rglob("*") if path.is_file())
    for keyword in ("PatientID", "AccessionNumber", "StudyInstanceUID", "SOPInstanceUID"):
        assert hers[0].get(keyword).encode() not in disk
        assert other[0].get(keyword).encode() in disk
    assert node.ledger.counts()[State.ASSESSED] == 1
    assert node.ledger.timeline(None)[-1].event == "erased"


def test_erasure_finds_a_study_under_an_id_that_was_corrected_and_stops_its_job(node, pacs):
    views = mammogram()
    wrong = views[0].PatientID
    node.receive(views)
    for view in views:
        view.PatientID = "RIGHT"
    node.receive(views)
    node.dispatch(after_s=61)
    assert retention.erase(node.ledger, node.spool, wrong) == 1
    node.run()
    assert (node.files(), pacs.attempts) == ([], [])


def test_the_sweep_takes_only_old_folders_that_the_ledger_does_not_know(node):
    node.receive(mammogram())
    known, old, new = node.spool.study(node.study.uid), node.spool.study("old"), node.spool.study("new")
    for folder in (old, new):
        folder.mkdir()
    for folder in (old, known):
        os.utime(folder, (0, 0))
    retention.sweep(node.ledger, node.spool)
    assert set(node.spool.studies.iterdir()) == {known, new}


def test_a_transfer_that_a_killed_fetch_left_does_not_hold_its_study_for_ever(node):
    node.receive(mammogram())
    left = node.spool.incoming / "-left"
    left.write_bytes(node.files()[0].read_bytes())
    node.run()
    assert node.study.state == State.RECEIVING
    os.utime(left, (0, 0))
    retention.sweep(node.ledger, node.spool)
    node.run()
    assert node.study.state == State.ASSESSED


def test_a_ledger_restored_without_its_spool_keeps_its_scores_and_recovers_what_is_sent_again(start, pacs):
    node = start()
    node.receive(mammogram("delivered"))
    node.run()
    node.receive(mammogram("undelivered"))
    node.assess(after_s=61)
    node.receive(mammogram("unassessed"))
    node.crash()
    shutil.rmtree(node.spool.root)
    node = start()
    retention.sweep(node.ledger, node.spool)
    node.run()
    node.run()
    assert [study.state for study in node.ledger.newest()] == [State.FAILED, State.FAILED, State.ASSESSED]
    assert not node.ledger.study(1).in_spool
    node.receive(mammogram("delivered") + mammogram("undelivered") + mammogram("unassessed"))
    node.run()
    assert node.ledger.counts()[State.ASSESSED] == len(pacs.received) == 3


def test_a_worker_that_is_busy_during_an_erasure_leaves_nothing_behind(node, monkeypatch):
    views, examine = mammogram(), Assessor._examine

    def erase_meanwhile(*arguments):
        findings = examine(*arguments)
        retention.erase(node.ledger, node.spool, views[0].PatientID)
        return findings

    monkeypatch.setattr(Assessor, "_examine", erase_meanwhile)
    node.receive(views)
    node.run()
    assert not list(node.spool.studies.iterdir())
