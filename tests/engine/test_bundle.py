from datetime import date

import numpy as np
import pytest
import torch

from engine.bundle import (
    Bundle,
    Card,
    CohortSummary,
    Evaluation,
    Kind,
    Scales,
    ScoreName,
    Standing,
    Thresholds,
)
from engine.errors import InputError

STATISTICS = {"training": [0.4, 0.1], "devices": {"A": [0.5, 0.2], "B": [0.3, 0.1]}}


def create(folder, *, phantom=False, standing=Standing.TRAINED):
    card = Card(
        kind=Kind.TEXTURE,
        name="texture",
        geometry={"rows": 4},
        statistics=STATISTICS,
        cohort=CohortSummary(phantom=phantom, women=10, cancers=2),
        standing=standing,
    )
    return Bundle.create(folder, card, {"fold1": {"weight": torch.arange(3.0)}})


def attempt(bundle, tried="AB", *, passed="", withdrawn="", top_score=None):
    thresholds = Thresholds(quantiles=np.linspace(0, top_score or 1, 101))
    evaluation = Evaluation(
        on=date(2026, 1, 1),
        score=ScoreName.TEXTURE,
        women=1000,
        cancers=100,
        auc=0.7,
        auc_interval=(0.65, 0.75),
        validated_for=tuple(passed),
        withdrawn_for=tuple(withdrawn),
        verdict="",
        bases={source: bundle.card.basis([source]) for source in tried},
        scales=top_score and dict.fromkeys(tried, Scales(thresholds={ScoreName.TEXTURE: thresholds})),
    )
    bundle.amended(evaluations=(*bundle.card.evaluations, evaluation))
    return Bundle.open(bundle.folder)


def top_score(bundle, *sources):
    thresholds = bundle.scales_for(set(sources)).thresholds.get(ScoreName.TEXTURE)
    return thresholds and thresholds.at(100)


@pytest.fixture
def bundle(tmp_path):
    return create(tmp_path)


def test_a_bundle_opens_as_it_was_written(bundle):
    opened = Bundle.open(bundle.folder)
    assert opened.card == bundle.card
    assert opened.weights("fold1")["weight"].tolist() == [0, 1, 2]


def test_changed_weights_are_refused(bundle):
    path = bundle.folder / "fold1.safetensors"
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    with pytest.raises(InputError, match="checksum"):
        bundle.weights("fold1")


@pytest.mark.parametrize("card", [b"", b"{}", b"\xff", b'{"format_version": 2}'])
def test_a_damaged_or_newer_card_is_refused(bundle, card):
    (bundle.folder / "card.json").write_bytes(card)
    with pytest.raises(InputError, match="not a model bundle"):
        Bundle.open(bundle.folder)


def test_a_validation_covers_only_its_sources(bundle):
    bundle = attempt(bundle, passed="A")
    assert bundle.card.standing is Standing.VALIDATED
    assert bundle.use_for({"A"}).validation.auc == 0.7
    for sources in ({"B"}, {"A", "B"}, set()):
        assert bundle.use_for(sources).standing is Standing.TRAINED


def test_standing_cannot_be_claimed_without_an_evaluation(tmp_path):
    assert create(tmp_path, standing=Standing.VALIDATED).card.standing is Standing.TRAINED


def test_editing_the_standing_changes_nothing(bundle):
    card = bundle.folder / "card.json"
    card.write_text(card.read_text().replace('"trained"', '"validated"'))
    assert Bundle.open(bundle.folder).card.standing is Standing.TRAINED


def test_a_phantom_bundle_stays_a_demo_whatever_its_card_says(tmp_path):
    bundle = attempt(create(tmp_path, phantom=True), passed="A")
    assert bundle.card.standing is bundle.use_for({"A"}).standing is Standing.DEMO


def test_an_inconclusive_attempt_leaves_a_validation_standing(bundle):
    assert attempt(attempt(bundle, passed="A")).card.validated_for == ["A"]


def test_a_withdrawal_holds_until_the_next_pass(bundle):
    bundle = attempt(attempt(bundle, passed="AB"), withdrawn="A")
    assert bundle.card.validated_for == ["B"]
    assert attempt(bundle, passed="A").card.validated_for == ["A", "B"]


def test_new_statistics_for_a_device_end_its_validation_and_scales_alone(bundle):
    bundle = attempt(bundle, passed="AB", top_score=2)
    bundle = bundle.amended(statistics=STATISTICS | {"devices": {"A": [0.6, 0.2], "B": (0.3, 0.1), "C": []}})
    assert bundle.card.validated_for == ["B"]
    assert (top_score(bundle, "A"), top_score(bundle, "B")) == (None, 2)


@pytest.mark.parametrize(
    "change",
    [{"geometry": {"rows": 5}}, {"checksums": {"fold1": "0"}}, {"statistics": STATISTICS | {"training": []}}],
)
def test_any_other_change_to_the_scores_ends_every_validation(bundle, change):
    assert attempt(bundle, passed="AB").amended(**change).card.standing is Standing.TRAINED


def test_a_validated_source_keeps_the_scales_of_its_own_validation(bundle):
    bundle = attempt(attempt(bundle, "A", passed="A", top_score=2), "AB", top_score=3)
    assert [top_score(bundle, *sources) for sources in ("A", "B", "C", "AB")] == [2, 3, None, None]


def test_scales_of_a_failed_attempt_never_reach_a_report(bundle):
    assert top_score(attempt(attempt(bundle, top_score=3), passed="A"), "A") is None


def test_a_score_that_many_share_gets_the_middle_of_their_percentiles():
    thresholds = Thresholds(quantiles=np.minimum(np.arange(101), 60))
    assert [thresholds.percentile_of(score) for score in (-1, 10.5, 60, 61)] == [0, 10.5, 80, 100]
