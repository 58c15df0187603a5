import os
import subprocess
from html import escape

import pytest
import requests
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from node import service
from node.console.server import running
from node.delivery import dimse
from node.ledger import Ledger, State
from node.peers import Destination
from node.settings import Settings
from node.spool import Spool
from tests.node import rig
from tests.system.programs import Redis, free_port, wait_for
from tests.training.evaluation.test_standing import make_bundle
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

MARKUP = "<i>'%\"</i>"
session = requests.Session()
session.trust_env = False


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A node with two assessed studies, whose PACS is down."""
    folder = tmp_path_factory.mktemp("console")
    images = [*mammogram(1), *mammogram(2)]
    for image in images[4:]:
        image.AccessionNumber = MARKUP
    files = write(images, folder / "images")
    settings = Settings(
        port=0,
        data=folder / "data",
        quiet_seconds=0.5,
        destinations=[{"name": "Main PACS", "address": f"PACS@127.0.0.1:{free_port()}"}],
        console={"port": free_port()},
    )
    with service.running(settings) as node:
        with dimse.connect(Destination(address=f"BREASTRISK@127.0.0.1:{node.port}"), "UNIT", files) as store:
            assert all(store(file).taken for file in files)
        wait_for(lambda: node.ledger.counts()[State.DELIVERING] == 2 and node.ledger.backlogs()[0].last_error)
        wait_for(lambda: len(node.spool.workers()) == 2)
        yield f"http://127.0.0.1:{settings.console.port}", images[0]


@pytest.fixture
def empty_console(tmp_path):
    def start(**settings):
        with Ledger(tmp_path, create=True):
            Spool(tmp_path).create()
        return running(Settings(port=0, data=tmp_path, **settings))

    return start


def test_a_search_by_accession_number_opens_the_study_with_its_timeline_and_picture(site):
    url, image = site
    page = session.get(url, params={"search": f" {image.AccessionNumber} "})
    assert all(part in page.text for part in (image.StudyInstanceUID, "Density", "received", "summary.png"))
    assert session.get(f"{page.url}/summary.png").content.startswith(b"\x89PNG")


def test_text_from_a_file_or_a_search_stays_text(site):
    for page in (session.get(site[0]), session.get(site[0], params={"search": MARKUP + "?"})):
        assert "<i>" not in page.text
        assert escape("<i>") in page.text


def test_the_system_page_shows_why_a_destination_waits(site):
    page = session.get(f"{site[0]}/system").text
    assert all(part in page for part in ("Main PACS", "cannot be reached", "idle"))


def test_the_system_page_shows_the_bundle_that_runs_not_its_changed_original(start, tmp_path):
    bundle = make_bundle(tmp_path)
    node = start(models=[bundle.folder])
    bundle.amended(name="successor")
    with running(node.settings) as url:
        page = session.get(f"{url}system").text
    assert "runs in shadow" in page
    assert "successor" not in page


def test_metrics_count_studies_and_name_nobody(site):
    url, image = site
    text = session.get(f"{url}/metrics").text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    values = {(sample.name, *sample.labels.values()): sample.value for sample in samples}
    assert (
        values["breastrisk_studies", "delivering"]
        == values["breastrisk_undelivered_studies", "Main PACS"]
        == 2
    )
    assert not any(
        str(secret) in text for secret in (image.PatientID, image.PatientName, image.AccessionNumber)
    )


def test_health_follows_the_workers(site, empty_console):
    assert session.get(f"{site[0]}/healthz").status_code == 200
    with empty_console() as url:
        answer = session.get(f"{url}healthz")
    assert (answer.status_code, answer.json()["problems"][0]) == (503, "No worker takes MG studies.")


def test_a_queue_without_workers_of_its_own_is_a_problem_only_while_a_study_waits(start):
    node = start(workers={"mammography": [], "mri": []})
    with running(node.settings) as url:
        assert session.get(f"{url}healthz").status_code == 200
        node.receive(rig.mammogram())
        node.dispatch(after_s=61)
        assert session.get(f"{url}healthz").json()["problems"] == ["No worker takes MG studies."]


@pytest.mark.needs("redis-server")
def test_health_follows_the_broker(empty_console, tmp_path):
    redis = Redis(tmp_path / "redis")
    with empty_console(broker=redis.url, workers={"mammography": [], "mri": []}) as url:
        for _ in range(2):
            assert "broker does not answer" in session.get(f"{url}healthz").text
            assert "breastrisk_healthy 0" in session.get(f"{url}metrics").text
            with redis:
                assert "breastrisk_healthy 1" in session.get(f"{url}metrics").text


def test_the_system_page_shows_what_waits_for_a_destination_that_was_removed(start):
    node = start()
    node.receive(rig.mammogram())
    node.assess(after_s=61)
    node.crash()
    with running(start(destinations=[]).settings) as url:
        assert "retry --forget pacs" in session.get(f"{url}system").text


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("rebound.example", 400),
        ("127.0.0.1.example:1", 400),
        ("", 400),
    ],
)
def test_a_foreign_host_header_is_refused(site, host, status):
    assert session.get(site[0], headers={"Host": host}).status_code == status


def test_nothing_can_be_changed_and_odd_addresses_are_plain_errors(site):
    assert session.post(f"{site[0]}/studies/1").status_code == 405
    for path in ("studies/999", f"studies/{10**30}", f"?before={10**30}", "?state=x", "docs"):
        assert session.get(f"{site[0]}/{path}").status_code in (404, 422)


def test_a_password_guards_all_but_the_health_check(empty_console):
    with empty_console(console={"password": "pässword"}) as url:
        for path in ("", "system", "metrics"):
            assert session.get(url + path).status_code == 401
            assert session.get(url + path, auth=("admin", "wrong")).status_code == 401
            assert session.get(url + path, auth=(b"admin", "pässword".encode())).status_code == 200
        assert session.get(f"{url}healthz").status_code == 503


@pytest.mark.needs("chromium")
def test_chromium_draws_the_summary_picture(site, tmp_path):
    flags = ["--headless", "--disable-gpu", "--disable-background-networking", "--disable-component-update"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    shot = tmp_path / "study.png"
    where = [f"--user-data-dir={tmp_path}", f"--screenshot={shot}", "--window-size=1280,1400"]
    subprocess.run(["chromium", *flags, *where, f"{site[0]}/studies/1"], check=True, capture_output=True)
    shades = Image.open(shot).convert("L").histogram()
    assert sum(shades[:64]) > 0.1 * sum(shades), "the dark mammogram is missing from the light page"
    assert sum(shades[230:]) > 0.2 * sum(shades)
