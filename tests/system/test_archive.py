"""STOW-RS and Query/Retrieve, against Orthanc."""

import base64
import json
import time

import pytest
from typer.testing import CliRunner

from engine.errors import InputError
from engine.study import read_studies
from node.commands.app import app
from node.jobs import Job
from node.ledger import State
from tests.node.rig import Rig, chest_ct, mammogram, mri_exam
from tests.system.programs import Orthanc, free_port, wait_for
from training.phantoms.identity import write

pytestmark = pytest.mark.needs("Orthanc", "ip")


@pytest.fixture
def pacs(tmp_path, stack):
    return stack.enter_context(Orthanc(tmp_path / "pacs"))


@pytest.fixture
def start(tmp_path, stack, clock, pacs):
    """A node that Orthanc knows, and that has Orthanc as its archive."""

    def start(**archive):
        archive = {"address": pacs.address, "studies_per_minute": 6000, "keep_free_gib": 0} | archive
        node = stack.enter_context(
            Rig(tmp_path / "data", clock, archive=archive, destinations=[pacs.address])
        )
        pacs.request("/modalities/node", json.dumps(["BREASTRISK", "127.0.0.1", node.port]).encode(), "PUT")
        lines = (f"{key} = {json.dumps(value)}" for key, value in archive.items())
        (tmp_path / "site.toml").write_text('data = "data"\n[archive]\n' + "\n".join(lines))
        return node

    return start


@pytest.fixture
def fetch(tmp_path):
    def fetch(*arguments):
        arguments = map(str, ["fetch", "--config", tmp_path / "site.toml", *arguments])
        return CliRunner().invoke(app, list(arguments), catch_exceptions=False)

    return fetch


def archived(pacs, datasets, day=None):
    for dataset in datasets:
        dataset.StudyDate = day or dataset.StudyDate
    pacs.upload(*write(datasets, pacs.folder / "uploads"))
    return datasets[0]


def test_stow_rs_delivers_every_kind_with_the_right_password_alone(tmp_path, clock, stack):
    users = {"AuthenticationEnabled": True, "RegisteredUsers": {"node": "right"}}
    pacs = stack.enter_context(Orthanc(tmp_path / "pacs", **users))
    destinations = [
        {
            "name": password,
            "address": f"{pacs.url}/dicom-web",
            "authorization": "Basic " + base64.b64encode(f"node:{password}".encode()).decode(),
        }
        for password in ("right", "wrong")
    ]
    kinds = ("report", "regions", "segmentation", "summary")
    node = stack.enter_context(Rig(tmp_path / "data", clock, kinds, destinations=destinations))
    node.receive(mammogram())
    node.run()
    assert node.study.reason == "wrong answers HTTP 401."
    sent = [node.spool.root / file["path"] for file in node.ledger.result(node.study.id).files]
    stored = [path.read_bytes() for path in (pacs.folder / "storage").glob("*/*/*")]
    assert len(sent) == 7
    assert all(path.read_bytes() in stored for path in sent)


@pytest.mark.parametrize("retrieve", ["move", "get"])
def test_a_date_range_is_pulled_as_backfill_once(start, pacs, fetch, retrieve):
    node = start(retrieve=retrieve)
    wanted = [archived(pacs, mammogram(day), day) for day in ("20200101", "20200103")]
    archived(pacs, mammogram("later"), "20200104")
    archived(pacs, chest_ct(), "20200102")
    assert fetch("--from", "2020-01-01", "--to", "2020-01-01").stdout.startswith("1 pulled, 0 already here")
    assert fetch("--from", "2020-01-01", "--to", "2020-01-03").stdout.startswith("1 pulled, 1 already here")
    node.run()
    assert {(study.purpose, study.state) for study in node.ledger.newest()} == {("backfill", "assessed")}
    assert {report.PatientID for report in pacs.datasets(modality="SR")} == {
        view.PatientID for view in wanted
    }


@pytest.mark.parametrize("retrieve", ["move", "get"])
def test_a_cohort_is_copied_out_and_nothing_is_assessed(start, pacs, fetch, tmp_path, retrieve):
    node, table, out = start(retrieve=retrieve), tmp_path / "cohort.csv", tmp_path / "out"
    first, second, _ = (archived(pacs, mammogram(name)) for name in "abc")
    rows = [f"{first.PatientID},{first.AccessionNumber},", f"{second.PatientID},,2024-06-03", "ID-*,,"]
    table.write_text("\n".join(["patient_id,accession_number,exam_date", *rows]))
    done = fetch(table, "--out", out)
    assert done.stdout == "2 pulled, 0 already here, 1 not found, 0 failed.\n"
    assert "line 4" in done.stderr
    assert {(study.uid, len(study.instances)) for study in read_studies([out])} == {
        (view.StudyInstanceUID, 4) for view in (first, second)
    }
    assert fetch(table, "--out", out).stdout.startswith("0 pulled, 2 already here")
    node.run()
    assert (node.ledger.counts()[State.REFERENCE], node.files(), pacs.files(modality="SR")) == (2, [], [])


def test_pulls_keep_to_the_rate(start, pacs, fetch, monkeypatch):
    start(studies_per_minute=0.01)
    for name in "ab":
        archived(pacs, mammogram(name))
    pauses, sleep = [], time.sleep
    monkeypatch.setattr(
        time, "sleep", lambda seconds: pauses.append(seconds) if seconds > 60 else sleep(seconds)
    )
    fetch("--from", "2024-06-03", "--to", "2024-06-03")
    assert pauses == [pytest.approx(6000, rel=0.1)]


def test_fetch_leaves_room_for_the_clinics_studies(start, pacs, fetch):
    node = start(keep_free_gib=10**9)
    archived(pacs, mammogram())
    with pytest.raises(InputError, match="keep_free_gib"):
        fetch("--from", "2024-06-03", "--to", "2024-06-03")
    assert not node.files()


def test_a_pull_that_cannot_arrive_is_a_failure_and_is_tried_again(start, pacs, fetch):
    node = start()
    pacs.request("/modalities/node", json.dumps(["BREASTRISK", "127.0.0.1", free_port()]).encode(), "PUT")
    archived(pacs, mammogram())
    failed = fetch("--from", "2024-06-03", "--to", "2024-06-03")
    assert (failed.exit_code, failed.stdout.split(", ")[-1]) == (1, "1 failed.\n")
    node.crash()
    start()
    assert fetch("--from", "2024-06-03", "--to", "2024-06-03").stdout.startswith("1 pulled")


@pytest.mark.parametrize("retrieve", ["move", "get"])
def test_nothing_is_pulled_into_a_folder_that_is_not_the_nodes(start, pacs, fetch, tmp_path, retrieve):
    node = start(retrieve=retrieve)
    archived(pacs, mammogram())
    with pytest.raises(InputError, match="--data"):
        fetch("--from", "2024-06-03", "--to", "2024-06-03", "--data", tmp_path / "elsewhere")
    assert not node.files()


def leave_one_late_object(node, images):
    """Of a study that was assessed, and whose images were then deleted."""
    node.receive(images)
    node.run()
    node.expire(after_days=15)
    [late] = chest_ct()
    late.update({keyword: images[0].get(keyword) for keyword in ("StudyInstanceUID", "PatientID")})
    node.receive([late])
    node.run()


def test_a_study_of_which_only_a_late_object_is_left_is_pulled_for_a_cohort(start, pacs, fetch, tmp_path):
    archived(pacs, views := mammogram())
    leave_one_late_object(start(), views)
    fetch("--from", "2024-06-03", "--to", "2024-06-03", "--out", tmp_path / "out")
    assert len(list((tmp_path / "out").rglob("*.dcm"))) == 4


def planned_prior(node):
    """The study UID of the prior in the next job's manifest."""
    node.clock.skipped_s += 301  # once: pynetdicom's timers would expire if the clock jumped during the pull
    [job] = wait_for(lambda: node.dispatch() or node.take_jobs(), "a job")
    prior = Job(node.spool.root / job).manifest().prior
    node.runner.run(job)
    node.run()
    return prior and prior.study_uid


def test_her_last_mri_is_pulled_and_compared_but_gets_no_report(start, pacs):
    node, last, current = start(pull_priors=True), mri_exam(year=1), mri_exam(year=2)
    archived(pacs, mri_exam(year=0)[:1])
    archived(pacs, last)
    node.receive(current)
    assert planned_prior(node) == last[0].StudyInstanceUID
    assert [study.state for study in node.ledger.newest()] == [State.REFERENCE, State.ASSESSED]
    assert [report.StudyInstanceUID for report in pacs.datasets(modality="SR")] == [
        current[0].StudyInstanceUID
    ]
    assert node.ledger.result(1).typed().breasts.left.regions[0].prior_size_mm


def test_a_prior_of_which_only_a_late_object_is_left_is_pulled(start, pacs):
    archived(pacs, last := mri_exam(year=0))
    leave_one_late_object(node := start(), last)
    node.crash()
    node = start(pull_priors=True)
    node.receive(mri_exam(year=1))
    assert planned_prior(node) == last[0].StudyInstanceUID


def test_an_mri_is_assessed_though_the_archive_is_down(start, pacs):
    node = start(pull_priors=True)
    pacs.kill()
    node.receive(mri_exam())
    assert planned_prior(node) is None
    assert "no prior pulled" in node.events()


@pytest.mark.parametrize("same_woman", [True, False])
def test_a_prior_that_is_still_in_the_spool_is_used_if_it_is_hers(start, same_woman):
    node, last = start(), mri_exam(year=0)
    for image in last:
        image.PatientBirthDate = "" if same_woman else "19500101"
    node.receive(last)
    node.run()
    node.receive(mri_exam(year=1))
    node.dispatch(after_s=301)
    [job] = node.take_jobs()
    assert bool(Job(node.spool.root / job).manifest().prior) == same_woman
