"""Real networks on phantom images, from the command to the standing and on into a report."""

import csv
import json
from dataclasses import replace

import pydicom
import pytest
import torch
from pydantic import TypeAdapter

import engine
from engine.assessment import Assessment
from engine.bundle import Bundle, Card, Kind, Standing
from engine.mammography.texture.card import NETWORK_WEIGHTS, REDUCED
from engine.mammography.texture.network import TextureNetwork
from engine.pipeline import Assessor
from engine.study import PHANTOM_MANUFACTURER
from node.ledger import Ledger, Result, arrivals, progress
from tests.training.evaluation.cohorts import evaluate
from training.archive import studies_with
from training.evaluation.readings import PROGRESS_FILE
from training.evaluation.scoring import SEEN
from training.membership import summarize_cohort
from training.phantoms import mri_cohort
from training.phantoms.identity import write
from training.phantoms.mammography import draw_cohort

VALIDATED, OTHER = "Acme One", "Acme Two"


def unmarked(images, device):
    """Without the mark that says they are phantoms."""
    for image in images:
        image.Manufacturer, image.ManufacturerModelName = device.split()
    return images


def write_table(folder, women):
    with (table := folder / "cohort.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, women[0].registry_row())
        writer.writeheader()
        writer.writerows(woman.registry_row() for woman in women)
    return table


def report_of(table, out, *arguments):
    evaluate(table, "--out", out, *arguments)
    return json.loads((out / "report.json").read_text())


@pytest.fixture(scope="module")
def women():
    """Three healthy women and three with a later cancer; one from training; one on an unknown device."""
    usable = [one for one in draw_cohort(30, 5) if not (one.recalled or one.earlier_cancer or one.artefacts)]
    healthy, cancers = ([one for one in usable if bool(one.diagnosis) is ill] for ill in (False, True))
    return [*healthy[:3], *cancers[:3], *healthy[3:5]]


@pytest.fixture(scope="module")
def table(tmp_path_factory, women):
    folder = tmp_path_factory.mktemp("cohort")
    for woman in women:
        images = woman.mammogram()[:1]
        write(unmarked(images, OTHER) if woman is women[-1] else images, folder / "dicom")
    ultrasound = women[0].visit.header(pydicom.uid.UltrasoundImageStorage, series=9, instance=1, model="Echo")
    ultrasound.Modality, ultrasound.StudyInstanceUID = "US", "1.2.3"  # under her mammogram's accession number
    write([ultrasound], folder / "dicom")
    return write_table(folder, women)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory, women):
    torch.manual_seed(0)
    network = TextureNetwork()
    network(torch.rand(2, 32, 32))
    intensity = {"mean": 0.4, "deviation": 0.2, "views": 10}
    card = Card(
        kind=Kind.TEXTURE,
        name="One batch of noise",
        geometry=REDUCED.model_dump(),
        statistics={"training": intensity, "devices": {f"{PHANTOM_MANUFACTURER} Soft": intensity}},
        cohort=summarize_cohort([women[-2].visit.patient_id], cancers=0, phantom=False),
        standing=Standing.TRAINED,
    )
    weights = dict.fromkeys(NETWORK_WEIGHTS, network.state_dict())
    return Bundle.create(tmp_path_factory.mktemp("bundle"), card, weights).folder


@pytest.fixture(scope="module")
def out(tmp_path_factory, table, bundle):
    out = tmp_path_factory.mktemp("report")
    evaluate(table, "--out", out, "--model", bundle)
    return out


def test_a_folder_is_scored_and_the_attempt_recorded(out, bundle, women):
    report = json.loads((out / "report.json").read_text())
    assert (report["cohort"]["women"], report["cohort"]["phantom"]) == (6, True)
    [unscored] = report["cohort"]["left_out"].keys() - {SEEN}
    assert OTHER in unscored
    [recorded] = Bundle.open(bundle).card.evaluations
    assert (recorded.auc, recorded.validated_for) == (
        report["scores"][0]["outcomes"]["cancer"]["auc"]["value"],
        (),
    )
    written = "".join(path.read_text() for path in (*out.iterdir(), bundle / "card.json"))
    for visit in (woman.visit for woman in women):
        assert not any(name in written for name in (visit.patient_id, visit.accession_number, visit.uid()))


def test_a_killed_run_scores_only_what_is_left(out, table, bundle, tmp_path):
    noted = (out / PROGRESS_FILE).read_bytes()
    (tmp_path / PROGRESS_FILE).write_bytes(noted[:-20])
    report = report_of(table, tmp_path, "--model", bundle, "--no-record")
    assert (tmp_path / PROGRESS_FILE).read_bytes().count(b"\n") == noted.count(b"\n") + 1
    assert report["scores"] == json.loads((out / "report.json").read_text())["scores"]
    assert len(Bundle.open(bundle).card.evaluations) == 1


def test_one_failing_study_is_left_out_but_many_in_a_row_end_the_run(
    out, table, bundle, tmp_path, monkeypatch
):
    monkeypatch.setattr(Assessor, "assess", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        report_of(table, tmp_path, "--model", bundle)
    (tmp_path / PROGRESS_FILE).write_bytes((out / PROGRESS_FILE).read_bytes()[:-20])
    report = report_of(table, tmp_path, "--model", bundle, "--no-record")
    assert report["cohort"]["left_out"] == {"its assessment failed": 1, SEEN: 1}


def test_the_nodes_shadow_scores_give_the_same_figures(out, table, bundle, tmp_path):
    assessor = Assessor([bundle])
    with Ledger(tmp_path, create=True) as ledger:
        for stored in studies_with(table.parent):
            names = {"patient_id": stored.patient_id, "accession_number": stored.accession_number}
            arrival = arrivals.Arrival(
                **names,
                study_uid=stored.uid,
                sop_instance_uid="1",
                study_date=f"{stored.date}",
                sender="PACS",
                queue="MG",
                path=stored.paths[0],
                has_pixels=True,
            )
            arrivals.add(ledger, arrival, 0, 10)
            assessment = TypeAdapter(Assessment).dump_python(assessor.assess(stored.read()), mode="json")
            result = Result(generation=1, created_at=0, assessment=assessment, basis="", content="")
            assert progress.accept(ledger, ledger.study_with_uid(stored.uid), result, [])
    report = report_of(table, tmp_path, "--model", bundle, "--shadow", "--data", tmp_path, "--no-record")
    assert report["cohort"]["origin"] == "shadow"
    assert report["cohort"]["left_out"] == {"the model gave no score": 1, SEEN: 1}
    assert report["scores"] == json.loads((out / "report.json").read_text())["scores"]


@pytest.mark.slow
def test_a_bundle_that_passes_goes_from_shadow_into_reports_for_its_device_only(tmp_path):
    from training.texture.demo import train_demo_bundle

    demo = train_demo_bundle(tmp_path / "bundle")
    [intensity] = demo.card.statistics["devices"].values()
    bundle = demo.amended(
        cohort=demo.card.cohort.model_copy(update={"phantom": False}),
        statistics=demo.card.statistics | {"devices": dict.fromkeys((VALIDATED, OTHER), intensity)},
    ).folder
    women = draw_cohort(230, 7, cancer_share=0.75)
    for number, woman in enumerate(women):
        write(unmarked(woman.mammogram()[:2], VALIDATED if number >= 10 else OTHER), tmp_path / "dicom")
    for seed, device in enumerate((VALIDATED, OTHER)):
        newcomer = replace(women[0], visit=replace(women[0].visit, seed=seed))
        write(unmarked(newcomer.mammogram(), device), tmp_path / device)

    def assessed(device):
        [assessment] = engine.assess(tmp_path / device, [bundle], out=tmp_path / "results")
        assert assessment.shadow
        return assessment.texture_score, "".join(
            pydicom.dcmread(path).to_json(1000, lambda _: "") for path in assessment.files
        )

    assert assessed(VALIDATED)[0] is None
    report = report_of(
        write_table(tmp_path, women), tmp_path / "out", "--model", bundle, "--dicom", tmp_path / "dicom"
    )
    assert report["standing"][0]["validated_for"] == [VALIDATED]
    own = report["standing"][0]["sources"][0]
    auc, count = own["auc"]["value"], own["women"]
    score, words = assessed(VALIDATED)
    assert score is not None
    assert f"AUC {auc:.2f}" in words
    assert f"{count} women" in words
    score, words = assessed(OTHER)
    assert score is None
    assert "AUC" not in words


@pytest.mark.slow
def test_an_mri_bundle_gets_triage_localisation_and_the_run_without_demographics(tmp_path):
    from training.mri.demo import SPACING_MM, train_demo_bundle

    bundle = train_demo_bundle(tmp_path / "bundle").folder
    table = mri_cohort.write_cohort(tmp_path / "cohort", 13, seed=2, spacing_mm=SPACING_MM)
    report = report_of(table, tmp_path / "out", "--model", bundle, "--consecutive")
    assert report["cohort"]["unit"] == "breast"
    assert report["standing"][0]["standing"] == "demo"
    assert report["comparisons"][0]["second"] == "Demographics held constant"
    assert report["triage"]["score"]["outcomes"]["cancer"]["auc"]["value"] > 0.7
    assert report["localisation"]["all"]["located"]["total"] == report["cohort"]["cancers"]["cancer"]
    assert report["localisation"]["all"]["located"]["count"] > 0
