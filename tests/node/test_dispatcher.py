"""Jobs that are lost, doubled, slow or deadly."""

import errno
from concurrent.futures import ThreadPoolExecutor

import pytest

from engine.pipeline import Assessor
from engine.terms import Modality
from node.jobs import Job
from node.ledger import Purpose, State, arrivals
from node.tasks import Runner
from tests.node.rig import Rig, mammogram, mri_exam
from tests.system.programs import wait_for

IMPATIENT = {"silence_s": 0.01, "attempts": 2}


def next_job(node):
    return wait_for(lambda: node.dispatch() or node.take_jobs(), "a job")[0]


def die_with(node, job):
    Job(node.spool.root / job).claim.touch()


def raising(monkeypatch, error, target="engine.pipeline.Assessor.assess"):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(target, fail)


def test_a_job_delivered_twice_at_once_gives_one_set_of_results(node, pacs, monkeypatch):
    calls, assess = [], Assessor.assess
    monkeypatch.setattr(Assessor, "assess", lambda *a, **k: calls.append(1) or assess(*a, **k))
    node.receive(mammogram())
    node.dispatch(after_s=61)
    with ThreadPoolExecutor() as pool:
        list(pool.map(node.runner.run, node.take_jobs() * 2))
    node.run()
    assert (len(calls), len(pacs.attempts)) == (1, 1)


def test_a_job_that_the_broker_lost_is_sent_again_and_counts_as_no_failure(start, pacs):
    node = start(workers=IMPATIENT)
    node.receive(mammogram())
    node.dispatch(after_s=61)
    jobs = [next_job(node) for _ in range(6)]
    assert len(set(jobs)) == 1
    node.runner.run(jobs[0])
    node.run()
    assert node.study.state == State.ASSESSED


def test_a_silent_workers_job_goes_to_another_and_its_late_result_is_not_used(start, pacs):
    node = start(workers=IMPATIENT)
    node.receive(mammogram())
    node.dispatch(after_s=61)
    die_with(node, first := next_job(node))
    node.runner.run(next_job(node))
    node.runner.run(first)
    node.run()
    assert (node.study.state, len(pacs.attempts)) == (State.ASSESSED, 1)
    assert "attempt failed" in node.events()


def test_a_job_that_keeps_killing_its_worker_ends_as_failed_with_a_report(start, pacs):
    node = start(workers=IMPATIENT)
    node.receive(mammogram())
    node.dispatch(after_s=61)
    for _ in range(2):
        die_with(node, next_job(node))
    node.runner.run(next_job(node))
    node.run()
    assert node.study.state == State.FAILED
    assert "failed again and again" in str([item.value for item in pacs.received[0].iterall()])


@pytest.mark.parametrize("error", [MemoryError(), ValueError("Secret^Name")])
def test_an_error_fails_the_study_names_no_patient_and_spares_the_next(
    node, pacs, monkeypatch, capsys, error
):
    node.receive(mammogram())
    with monkeypatch.context() as patch:
        raising(patch, error)
        node.run()
    assert node.study.state == State.FAILED
    trail = str(node.ledger.timeline(node.study.id)) + capsys.readouterr().err
    assert type(error).__name__ in trail
    assert "Secret" not in trail
    node.receive(mammogram("next"))
    node.run()
    assert (node.study.state, len(pacs.received)) == (State.ASSESSED, 2)


def test_a_study_ends_as_failed_even_if_no_report_can_be_written(node, pacs, monkeypatch):
    raising(monkeypatch, ValueError(), "engine.reports.results.write_results")
    node.receive(mammogram())
    node.run()
    assert (node.study.state, pacs.attempts) == (State.FAILED, [])


def test_a_full_disk_is_not_held_against_the_study(start, monkeypatch):
    node = start(workers=IMPATIENT)
    node.receive(mammogram())
    node.dispatch(after_s=61)
    with monkeypatch.context() as patch:
        raising(patch, OSError(errno.ENOSPC, "No space left on device"))
        for _ in range(5):
            node.runner.run(next_job(node))
    node.runner.run(next_job(node))
    node.run()
    assert node.study.state == State.ASSESSED


@pytest.mark.parametrize("stage", ["sent", "claimed", "published", "accepted"])
def test_a_restart_picks_up_at_any_stage(start, pacs, stage):
    node = start()
    node.receive(mammogram())
    node.dispatch(after_s=61)
    [job] = node.take_jobs()
    if stage == "claimed":
        die_with(node, job)
    if stage in ("published", "accepted"):
        node.runner.run(job)
    if stage == "accepted":
        node.dispatch()
    node.crash()
    node = start()
    node.run(after_s=0)
    assert (node.study.state, len(pacs.attempts)) == (State.ASSESSED, 1)


def test_a_study_whose_files_were_removed_by_hand_fails_and_blocks_nothing(node, pacs):
    node.receive(mammogram("damaged"))
    for path in node.files():
        path.unlink()
    node.receive(mammogram("whole"))
    node.run()
    assert [study.state for study in node.ledger.newest()] == [State.ASSESSED, State.FAILED]


def test_few_jobs_are_in_the_broker_and_clinical_work_goes_before_backfill(node, pacs):
    for name in range(5):
        views = mammogram(name)
        with arrivals.expecting(node.ledger, views[0].StudyInstanceUID, Purpose.BACKFILL):
            node.receive(views)
    node.dispatch(after_s=61)
    assert (node.ledger.counts()[State.ASSESSING], node.ledger.counts()[State.QUEUED]) == (2, 3)
    node.receive(mammogram("clinical"))
    node.run()
    assert [report.PatientID for report in pacs.received] == [
        mammogram(name)[0].PatientID for name in (0, 1, "clinical", 2, 3, 4)
    ]


def test_an_mri_never_delays_a_mammogram(node):
    node.receive(mri_exam())
    node.dispatch(after_s=301)
    node.receive(mammogram())
    node.dispatch(after_s=61)
    [job] = node.take_jobs(Modality.MAMMOGRAPHY)
    node.runner.run(job)
    node.dispatch()
    assert [study.state for study in node.ledger.newest()] == [State.DELIVERING, State.ASSESSING]


def test_a_worker_assesses_on_its_own_device(node, monkeypatch):
    devices = []
    monkeypatch.setattr(Assessor, "assess", lambda self, *_, **__: devices.append(self.options.device))
    node.receive(mammogram())
    node.dispatch(after_s=61)
    Runner(node.settings.data, [Modality.MAMMOGRAPHY], "cuda:1").run(*node.take_jobs())
    assert devices == ["cuda:1"]


def test_another_node_gives_the_same_study_the_same_uids(node, pacs, clock, tmp_path):
    with Rig(tmp_path / "other", clock, destinations=[pacs.address]) as other:
        for each in (node, other):
            each.receive(mammogram())
            each.run()
    first, second = pacs.received
    assert first.SOPInstanceUID == second.SOPInstanceUID


def test_a_worker_ignores_a_job_outside_the_spool(node, tmp_path):
    (tmp_path / "outside").mkdir()
    node.runner.run("../../outside")
    assert not list((tmp_path / "outside").iterdir())
