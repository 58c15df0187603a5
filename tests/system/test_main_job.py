"""Mammograms and MRIs go in by the storescu scripts, and valid results arrive in the PACS."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import pydicom
import pytest

from benchmarks import shared_data
from benchmarks.memory import peak_memory_mb
from benchmarks.texture_bundle import fit_bundle
from engine.errors import InputError
from engine.mammography.texture.card import REDUCED
from engine.reports import codes
from node.service import running
from node.settings import Settings
from node.spool import Spool
from tests.node.rig import Rig, chest_ct, mammogram, mri_exam, spoiled
from tests.node.senders import evidence_of, give, is_report
from tests.system.programs import (
    ONE_WORKER,
    Orthanc,
    Program,
    Redis,
    Serve,
    breastrisk,
    free_port,
    is_alive,
    wait_for,
)
from training.phantoms.identity import write

pytestmark = pytest.mark.needs("Orthanc", "redis-server", "dcmdump", "dciodvfy", "ip")

SCRIPTS = Path(__file__).parents[2] / "deploy" / "storescu"


def run(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return fit_bundle(tmp_path_factory.mktemp("models") / "texture", REDUCED).folder


@pytest.fixture(scope="module", params=["one of each", pytest.param("all", marks=pytest.mark.slow)])
def site(request, bundle, tmp_path_factory):
    """Folders of studies, the flags for a bundle that is standardized on them, and what `assess` says."""
    folder = tmp_path_factory.mktemp("site")
    if shared_data.DATA.is_dir():
        mammograms, mris = (
            sorted(shared_data.real_mammograms().iterdir()),
            sorted(shared_data.real_mris().iterdir()),
        )
        if request.param != "all":
            mammograms, mris = [min(mammograms, key=size_of)], [min(mris, key=size_of)]
    else:
        mammograms, mris = (
            [write(mammogram(), folder / "mg")[0].parent],
            [write(mri_exam(), folder / "mr")[0].parent],
        )
    bundle = shutil.copytree(bundle, folder / "bundle")
    run(*breastrisk("standardize", bundle, *mammograms))
    flags = ("--model", bundle, "--research")
    lines = run(*breastrisk("assess", *mammograms, *mris, "--json", *flags)).stdout.splitlines()
    assert len(lines) == len(mammograms + mris)
    return mammograms, mris, flags, list(map(json.loads, lines))


def size_of(folder):
    return sum(path.stat().st_size for path in folder.rglob("*"))


def measured(report, concept):
    return [
        item.MeasuredValueSequence[0].FloatingPointValue
        for element in report.iterall()
        if element.keyword == "ContentSequence"
        for item in element.value
        if item.ValueType == "NUM" and item.ConceptNameCodeSequence[0].CodeValue == concept.value
    ]


def check_numbers(report, expected):
    assert expected["status"] == "assessed"
    if expected["modality"] == "MG":
        for concept, key in ((codes.DENSITY, "percent_density"), (codes.TEXTURE_SCORE, "texture_score")):
            assert measured(report, concept)[0] == pytest.approx(expected[key], rel=1e-5)
    else:
        sizes_mm = [
            region["size_mm"] for breast in expected["breasts"].values() for region in breast["regions"]
        ]
        assert sizes_mm
        assert sorted(measured(report, codes.SIZE)) == pytest.approx(sorted(sizes_mm), rel=1e-5)


@pytest.mark.parametrize("broker", ["embedded", "redis"])
def test_each_study_gains_a_valid_sr_and_seg_in_orthanc(site, broker, tmp_path, stack):
    mammograms, mris, flags, answers = site
    pacs = stack.enter_context(Orthanc(tmp_path / "pacs"))
    if broker == "redis":
        flags += ("--broker", stack.enter_context(Redis(tmp_path / "redis")).url)
    node = stack.enter_context(Serve(tmp_path / "node", "--send-to", pacs.address, *flags, quiet_s=2))
    run(SCRIPTS / "echo.sh", "127.0.0.1", node.port)
    for script, folders in (("send-mammogram.sh", mammograms), ("send-mri.sh", mris)):
        for folder in folders:
            run(SCRIPTS / script, "127.0.0.1", node.port, folder)
    node.wait_until_done(len(answers), timeout_s=1800)

    for expected in answers:
        reports, modalities = [], set()
        for content in pacs.files(expected["study_uid"]):
            (path := tmp_path / "result.dcm").write_bytes(content)
            assert "Error" not in run("dciodvfy", path).stderr
            modalities.add((result := pydicom.dcmread(path)).Modality)
            if result.Modality == "SR":
                run("dsrdump", path)
            reports += [result] * is_report(result)
        assert {"SR", "SEG"} <= modalities
        [report] = reports
        check_numbers(report, expected)
    check_processes(node)


def check_processes(node):
    """Only the spawned pools load torch, and with it CUDA."""
    for pid in (node.process.pid, *node.processes_of("listener"), *node.processes_of("worker")):
        assert "libtorch" not in Path(f"/proc/{pid}/maps").read_text()
    peaks_mb = {
        worker.queues[0]: peak_memory_mb(worker.name.rpartition(":")[2])
        for worker in Spool(node.data).workers()
    }
    peaks_mb["listener"] = peak_memory_mb(node.process_of("listener"))
    print(peaks_mb)
    assert all(peaks_mb[part] < most for part, most in (("listener", 200), ("MG", 2000), ("MR", 4000)))


def test_a_node_does_not_start_with_a_precision_that_its_bundle_was_not_checked_for(bundle, tmp_path):
    settings = Settings(data=tmp_path, port=0, models=[bundle], assessment={"half_precision": True})
    with pytest.raises(InputError, match="half_precision"), running(settings):
        pass


def test_bad_studies_end_clearly_and_after_ctrl_c_a_restart_delivers_what_waited(tmp_path, stack):
    cut, undecodable, last = mammogram("cut"), mammogram("undecodable"), mammogram("last")
    truncated = write(cut, tmp_path / "bad" / "cut")[0]
    truncated.write_bytes(truncated.read_bytes()[:-1000])
    write(chest_ct(), tmp_path / "bad" / "ct")
    write(spoiled(undecodable), tmp_path / "bad" / "undecodable")
    pacs = Orthanc(tmp_path / "pacs")
    node = stack.enter_context(
        Serve(tmp_path / "node", "--send-to", pacs.address, config=ONE_WORKER, quiet_s=2)
    )
    subprocess.run([SCRIPTS / "send.sh", "127.0.0.1", str(node.port), tmp_path / "bad"], capture_output=True)
    down = f"{pacs.address} cannot be reached."
    wait_for(lambda: down in (study.reason for study in node.studies()), "a failed delivery")

    give(node, last)
    family = node.descendants()
    assert node.stop(signal.SIGINT) == 0
    assert not any(map(is_alive, family))
    assert "error" not in {json.loads(line)["level"] for line in node.log.splitlines()}

    stack.enter_context(pacs)
    states = {study.uid: study.state for study in node.start().wait_until_done(4)}
    for views, state in (
        (cut, "assessed"),
        (undecodable, "not_assessed"),
        (last, "assessed"),
        (chest_ct(), "ignored"),
    ):
        assert states[views[0].StudyInstanceUID] == state
    reports = {report.PatientID: report for report in pacs.datasets()}
    assert reports.keys() == {views[0].PatientID for views in (cut, undecodable, last)}
    assert [len(evidence_of(reports[views[0].PatientID])) for views in (cut, last)] == [3, 4]


def test_the_receiving_script_stands_in_for_a_pacs(tmp_path, clock):
    port = free_port()
    with (
        Program(tmp_path, [SCRIPTS / "receive-results.sh", port, "results"], port),
        Rig(
            tmp_path / "data", clock, ("report", "segmentation"), destinations=[f"PACS@127.0.0.1:{port}"]
        ) as node,
    ):
        node.receive(mammogram())
        node.run()
    modalities = [pydicom.dcmread(path).Modality for path in (tmp_path / "results").iterdir()]
    assert sorted(modalities) == ["SEG"] * 4 + ["SR"]
