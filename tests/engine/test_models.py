"""Which bundle's score reaches a report. The networks are stood in for: only the rule is tested."""

from dataclasses import dataclass, fields
from datetime import date
from types import SimpleNamespace

import pytest

from engine import models
from engine.bundle import Bundle, Card, CohortSummary, Evaluation, ScoreName
from engine.clinical import ClinicalRow
from engine.errors import NotScored
from engine.mammography.texture.findings import Texture
from engine.mri.scores import BreastScores, MriScores
from engine.options import Options
from engine.terms import Side


def blank(record, **known):
    return record(**dict.fromkeys(field.name for field in fields(record)) | known)


def validated(folder, kind, devices, recipe=(), further_scores=()):
    passed = Evaluation(
        on=date(2026, 1, 1),
        score="texture",
        women=5000,
        cancers=100,
        auc=0.7,
        auc_interval=(0.65, 0.75),
        validated_for=devices,
        further_scores=dict(further_scores),
        verdict="",
    )
    cohort = CohortSummary(phantom=False, women=1, cancers=1)
    card = Card(
        kind=kind,
        name="test",
        geometry={},
        recipe=dict(recipe),
        cohort=cohort,
        evaluations=(passed,),
        standing="trained",
    )
    return Bundle.create(folder, card, {})


def mammogram_on(devices):
    return SimpleNamespace(views=[SimpleNamespace(view=SimpleNamespace(device=name)) for name in devices])


@dataclass
class Network:
    value: float | None

    def score(self, *_):
        if self.value is None:
            raise NotScored("It has no statistics.")
        return blank(Texture, score=float(self.value))


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """Each bundle is given as its score and the devices that it is validated for."""
    monkeypatch.setattr(models, "load_model", lambda bundle, _: Network(bundle.card.recipe["score"]))

    def scored(*given, devices=("A",), research=False):
        bundles = [
            validated(tmp_path / str(number), "texture", passed, {"score": score})
            for number, (score, passed) in enumerate(given)
        ]
        site = models.Models(bundles, Options(research=research))
        found = site.score_mammogram(mammogram_on(devices), None, ClinicalRow())
        return found.shown and found.shown.score, [score.value for score in found.shadow], found.notes

    return scored


def test_an_unvalidated_score_goes_to_the_ledger_alone_unless_it_is_research(scored):
    assert scored((0.3, ())) == (None, [0.3], ())
    assert scored((0.3, ()), research=True) == (0.3, [0.3], ())


def test_a_successor_runs_in_shadow_beside_the_validated_bundle(scored):
    assert scored((0.3, ()), (0.6, ("A",))) == (0.6, [0.3, 0.6], ())


@pytest.mark.parametrize("devices", [("B",), ("A", "B")])
def test_a_validation_must_cover_every_device_of_the_exam(scored, devices):
    shown, shadow, [note] = scored((0.6, ("A",)), devices=devices)
    assert (shown, shadow) == (None, [0.6])
    assert "not validated for this equipment" in note


def test_a_fault_in_a_shadow_bundle_is_logged_and_in_a_shown_one_is_raised(scored, caplog):
    assert scored(("broken", ()), (0.6, ("A",))) == (0.6, [0.6], ())
    assert "in shadow, failed: ValueError" in caplog.text
    with pytest.raises(ValueError, match="broken"):
        scored(("broken", ("A",)))


def test_only_a_bundle_that_could_be_shown_says_why_it_gave_no_score(scored):
    assert scored((None, ())) == (None, [], ())
    assert scored((None, ("A",))) == (None, [], ("No texture score. It has no statistics.",))


@pytest.mark.parametrize(
    ("devices", "research", "shown"),
    [("A", False, 0.2), ("B", False, None), ("AB", False, None), ("B", True, 0.2)],
)
def test_a_further_score_is_shown_only_where_it_passed_by_itself(
    tmp_path, monkeypatch, devices, research, shown
):
    breast = blank(BreastScores, one_year_score=0.1, diagnostic_score=0.2)
    answers = {
        "texture": blank(Texture, score=0.1, combined_score=0.2),
        "mri": blank(MriScores, breasts={Side.LEFT: breast}),
    }
    monkeypatch.setattr(
        models, "load_model", lambda bundle, _: SimpleNamespace(score=lambda *_: answers[bundle.card.kind])
    )
    further = {"A": {ScoreName.COMBINED: True, ScoreName.DIAGNOSTIC: True}}
    bundles = [validated(tmp_path / kind, kind, ("A", "B"), further_scores=further) for kind in answers]
    site = models.Models(bundles, Options(research=research))
    breasts = {name: SimpleNamespace(dynamic=SimpleNamespace(protocol=name)) for name in devices}
    mri = site.score_mri(SimpleNamespace(breasts=breasts), None, ClinicalRow())
    texture = site.score_mammogram(mammogram_on(devices), None, ClinicalRow())
    left = mri.shown.breasts[Side.LEFT]
    assert (texture.shown.score, texture.shown.combined_score) == (0.1, shown)
    assert (left.one_year_score, left.diagnostic_score) == (0.1, shown)
    assert [score.value for score in texture.shadow + mri.shadow] == [0.1, 0.2, 0.2, 0.1]
