"""Which bundle's score reaches a report. The networks are stood in for: only the rule is tested."""

from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace

import pytest

from engine import models
from engine.bundle import Bundle, Card, CohortSummary, Evaluation
from engine.clinical import ClinicalRow
from engine.errors import NotScored
from engine.options import Options


@dataclass
class Network:
    value: float | None

    def score(self, *_):
        if self.value is None:
            raise NotScored("It has no statistics.")
        return SimpleNamespace(score=self.value, combined_score=None)


@pytest.fixture
def scored(tmp_path, monkeypatch):
    """Each bundle is given as its score and the devices that it is validated for."""
    monkeypatch.setattr(models, "load_model", lambda bundle, _: Network(bundle.card.recipe["score"]))

    def bundle(number, score, devices):
        passed = Evaluation(
            on=date(2026, 1, 1),
            score="texture",
            women=5000,
            cancers=100,
            auc=0.7,
            auc_interval=(0.65, 0.75),
            validated_for=devices,
            verdict="",
        )
        card = Card(
            kind="texture",
            name="test",
            geometry={},
            recipe={"score": score},
            cohort=CohortSummary(phantom=False, women=1, cancers=1),
            evaluations=(passed,),
            standing="trained",
        )
        return Bundle.create(tmp_path / str(number), card, {})

    def scored(*bundles, devices=("A",), research=False):
        exam = SimpleNamespace(views=[SimpleNamespace(view=SimpleNamespace(device=name)) for name in devices])
        site = models.Models(
            [bundle(n, *given) for n, given in enumerate(bundles)], Options(research=research)
        )
        found = site.score_mammogram(exam, None, ClinicalRow())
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


def test_only_a_bundle_that_could_be_shown_says_why_it_gave_no_score(scored):
    assert scored((None, ())) == (None, [], ())
    assert scored((None, ("A",))) == (None, [], ("No texture score. It has no statistics.",))
