"""The rules of validation, with scores as the node's ledger would give them."""

from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest

from engine.assessment import ShadowScore
from engine.bundle import Bundle, Card, Kind, ScoreName, Standing
from engine.errors import InputError
from engine.study import StoredStudy
from engine.terms import Category, Population
from tests.training.evaluation.cohorts import screening_table
from training.evaluation.figures import compute_figures
from training.evaluation.operating import Targets
from training.evaluation.readings import Reading, Shadow
from training.evaluation.registry import read_registry
from training.evaluation.request import Request
from training.evaluation.run import write_report
from training.evaluation.scoring import SEEN, score_cohort
from training.evaluation.standing import attempt
from training.membership import summarize_cohort

EXAM_DAY = date(2018, 1, 1)


@pytest.fixture
def women():
    return screening_table(6000).assign(header_id=lambda table: table.patient_id)


@pytest.fixture
def bundle(tmp_path):
    return make_bundle(tmp_path)


def make_bundle(folder, trained_on=("someone else",), *, phantom=False):
    cohort = summarize_cohort(trained_on, cancers=1, phantom=phantom)
    card = Card(kind=Kind.TEXTURE, name="texture", geometry={}, cohort=cohort, standing=Standing.TRAINED)
    return Bundle.create(folder / "bundle", card, {})


def in_shadow(bundle, women, *, phantom=False):
    def reading(woman):
        sources = (woman.device,)
        use = {"bundle_version": version, "basis": bases[woman.device], "sources": sources}
        values = {ScoreName.TEXTURE: woman.score, ScoreName.COMBINED: woman.true_risk}
        scores = tuple(ShadowScore(name=name, value=value, **use) for name, value in values.items())
        return Reading(scores=scores, phantom=phantom, percent_density=woman.density, category=Category.B)

    def study(woman):
        names = {"uid": f"1.2.{woman.Index}", "accession_number": f"A{woman.Index}"}
        return StoredStudy(patient_id=woman.header_id, birth_date=None, date=EXAM_DAY, paths=[], **names)

    version = bundle.version
    bases = {device: bundle.card.basis([device]) for device in set(women.device)}
    return Shadow({study(woman): reading(woman) for woman in women.itertuples()})


def scored_by(bundle, women, shadow=None, **request):
    end = (pd.Timestamp(EXAM_DAY) + pd.to_timedelta(365.25 * women.follow_up_years, "D")).dt.date
    table = women.assign(
        accession_number=[f"A{number}" for number in women.index],
        exam_date=EXAM_DAY,
        recalled="no",
        diagnosis_date=end.where(women.cancer == "yes"),
        follow_up_end=end,
    )
    table.to_csv(path := bundle.folder.parent / "cohort.csv", index=False)
    return score_cohort(
        path, [bundle], shadow or in_shadow(bundle, women), Request(**request), Population.WHITE
    )


def judged(bundle, women, shadow=None, **request):
    scored = scored_by(bundle, women, shadow, **request)
    return attempt(bundle, scored, scored.bundle_columns[0], record=True), Bundle.open(bundle.folder)


def noise(women):
    return np.random.default_rng(0).random(len(women))


def enriched(women):
    """Every cancer, and one in ten of the healthy."""
    return women[(women.cancer == "yes") | (women.index % 10 == 0)]


def test_a_score_that_works_is_validated_with_local_scales(bundle, women):
    _, bundle = judged(bundle, women, consecutive=True)
    assert bundle.card.standing is Standing.VALIDATED
    assert bundle.card.validated_for == ["Alpha", "Beta"]
    scales = bundle.scales_for({"Alpha"})
    assert scales.thresholds[ScoreName.TEXTURE].at(90) == pytest.approx(women.score.quantile(0.9), rel=0.02)
    assert scales.calibrations[ScoreName.COMBINED].risk_of(0.04) == pytest.approx(0.04, rel=0.2)


def test_noise_is_not_validated_and_the_attempt_is_recorded(bundle, women):
    _, bundle = judged(bundle, enriched(women.assign(score=noise(women))))
    [recorded] = bundle.card.evaluations
    assert bundle.card.standing is Standing.TRAINED
    assert "interval lies above 0.55" in recorded.verdict


def test_a_phantom_trained_bundle_is_not_validated(tmp_path, women):
    found, bundle = judged(make_bundle(tmp_path, phantom=True), enriched(women))
    assert bundle.card.standing is Standing.DEMO
    assert "not trained on phantoms" in found.verdict


def test_phantoms_neither_validate_nor_calibrate(bundle, women):
    found, bundle = judged(bundle, women, in_shadow(bundle, women, phantom=True), consecutive=True)
    assert "real women" in found.verdict
    assert not bundle.card.validated_for
    assert not bundle.scales_for({"Alpha"}).thresholds


@pytest.mark.parametrize("pseudonyms", [False, True])
def test_a_bundle_is_not_validated_on_its_own_training_women(tmp_path, women, pseudonyms):
    women = enriched(women)
    bundle = make_bundle(tmp_path, women.header_id)
    scored = scored_by(bundle, women.assign(patient_id=women.patient_id + "x" * pseudonyms))
    figures = write_report(scored, tmp_path, Targets(), [bundle])
    assert figures.cohort.left_out == {SEEN: len(women)}
    assert "too few for any figure" in figures.summary
    assert [one.validated_for for one in Bundle.open(bundle.folder).card.evaluations] == [()]


def test_a_card_that_cannot_find_its_training_women_is_not_validated(bundle, women):
    bundle = bundle.amended(cohort=bundle.card.cohort.model_copy(update={"membership": None}))
    assert not judged(bundle, enriched(women))[0].validated_for


def test_it_takes_100_women_with_cancer_not_100_exams(bundle, women):
    women = enriched(women)
    cancers = women.index[women.cancer == "yes"]
    few = women.drop(cancers[60:])
    twice = pd.concat([few, few.set_axis(few.index + 10_000)])
    found, _ = judged(bundle, twice)
    assert "at least 100 women with cancer" in found.verdict


def test_one_study_under_many_names_is_not_many_women(bundle, women):
    cancer = women[women.cancer == "yes"][:1]
    aliases = pd.concat([cancer] * 120).assign(patient_id=[f"alias {number}" for number in range(120)])
    assert scored_by(bundle, aliases, in_shadow(bundle, cancer)).left_out == {
        "another row names the same study": 120
    }


def test_only_devices_that_show_it_by_themselves_are_validated(bundle, women):
    women["score"] = women.score.mask(women.device == "Beta", noise(women) / 4)
    women.loc[:600, "device"] = "Rare"
    found, _ = judged(bundle, enriched(women))
    assert [source.finding for source in found.sources] == ["works", "fails", "undecided"]
    assert found.validated_for == ["Alpha"]


def test_a_report_quotes_the_auc_of_its_own_device_not_a_stronger_ones(bundle, women):
    women = enriched(women)
    helped = (women.device == "Alpha") & (women.cancer == "yes")
    found, bundle = judged(bundle, women.assign(score=women.score + 0.3 * helped))
    alpha, beta = found.sources
    assert beta.auc.interval[1] < bundle.card.evaluations[0].auc
    for devices, own in (({"Alpha"}, alpha), ({"Beta"}, beta), ({"Alpha", "Beta"}, beta)):
        quoted = bundle.use_for(devices).validation
        assert (quoted.auc, quoted.women, quoted.cancers) == (own.auc.value, own.women, own.cancers)


def test_a_column_cannot_take_the_name_of_the_bundles_own_score(bundle, women):
    with pytest.raises(InputError, match="Rename the column"):
        scored_by(bundle, women[:50].rename(columns={"other": "Texture score"}), scores=("Texture score",))


def test_a_device_that_fails_shapes_no_other_devices_risks(bundle, women):
    _, alone = judged(bundle, women.query("device == 'Alpha'"), consecutive=True)
    women["score"] = women.score.mask(women.device == "Beta", noise(women) / 4)
    _, bundle = judged(bundle, women, consecutive=True)
    assert bundle.card.evaluations[1].validated_for == ("Alpha",)
    assert bundle.scales_for({"Alpha"}).calibrations
    assert bundle.card.evaluations[1].scales == alone.card.evaluations[0].scales


def test_devices_whose_scores_differ_get_scales_of_their_own(bundle, women):
    beta = women.device == "Beta"
    found, bundle = judged(bundle, women.assign(score=women.score + 0.1 * beta), consecutive=True)
    assert "each is measured by itself" in found.scales
    for device, shift in {"Alpha": 0, "Beta": 0.1}.items():
        median = bundle.scales_for({device}).thresholds[ScoreName.TEXTURE].at(50)
        assert median == pytest.approx(women.score.median() + shift, abs=0.01)


def test_risk_factors_known_mostly_for_cancers_give_no_combined_scales(bundle, women):
    women["true_risk"] = women.true_risk.where((women.cancer == "yes") | (women.index % 2 == 0))
    scales = judged(bundle, women, consecutive=True)[1].scales_for({"Alpha"})
    assert list(scales.thresholds) == list(scales.calibrations) == [ScoreName.TEXTURE]


def test_risk_factors_that_make_the_ranking_worse_do_not_take_it_over(bundle, women):
    women["true_risk"] = women.true_risk + noise(women) / 12
    scored = scored_by(bundle, women, consecutive=True)
    assert scored.sample.scored_by(scored.scores["Texture with risk factors"]).auc.interval[0] > 0.55
    attempt(bundle, scored, scored.bundle_columns[0], record=True)
    assert list(Bundle.open(bundle.folder).scales_for({"Alpha"}).thresholds) == [ScoreName.TEXTURE]


def test_the_score_with_risk_factors_is_judged_by_itself_on_each_device(bundle, women, tmp_path):
    useless = np.random.default_rng(0).permutation(women.true_risk)
    women["true_risk"] = women.true_risk.mask(women.device == "Beta", useless)
    write_report(scored_by(bundle, enriched(women)), tmp_path, Targets(), [bundle])
    bundle = Bundle.open(bundle.folder)
    assert bundle.card.validated_for == ["Alpha", "Beta"]
    assert [bundle.use_for({name}).further_scores for name in ("Alpha", "Beta")] == [{"combined"}, set()]
    assert "and is reported, for Alpha." in (tmp_path / "report.html").read_text()


def test_the_score_with_risk_factors_stands_until_it_fails_and_then_ranks_nobody(bundle, women):
    _, bundle = judged(bundle, women, consecutive=True)
    women = enriched(women)
    found, bundle = judged(bundle, women.assign(true_risk=np.nan))
    assert found.further_scores == {"score with risk factors": ["Alpha", "Beta"]}
    assert ScoreName.COMBINED in bundle.scales_for({"Alpha"}).thresholds
    found, bundle = judged(bundle, women.assign(true_risk=noise(women)).query("device == 'Alpha'"))
    assert found.further_scores == {"score with risk factors": ["Beta"]}
    assert list(bundle.scales_for({"Alpha"}).thresholds) == [ScoreName.TEXTURE]


@pytest.mark.parametrize(("direction", "sources"), [(1, ["Alpha", "Beta"]), (-1, [])])
def test_the_diagnostic_score_is_judged_by_its_own_outcome(bundle, women, direction, sources):
    scored = scored_by(bundle, enriched(women))
    triage = scored.sample.scored_by(direction * scored.sample.score), scored.rows["source"]
    scored = replace(scored, triage={bundle.version: triage})
    found = attempt(bundle, scored, scored.bundle_columns[0], record=True)
    assert (found.validated_for, found.further_scores["diagnostic score"]) == (["Alpha", "Beta"], sources)


def test_a_second_bundle_that_scored_mostly_cancers_gets_no_scales(bundle, women):
    scored = scored_by(bundle, women, consecutive=True)
    sought = scored.sample.cancer | (scored.sample.woman % 2 == 0)
    scored.scores["second"] = scored.scores["Texture score"].where(sought)
    found = attempt(bundle, scored, {ScoreName.TEXTURE: "second"}, record=True)
    assert found.validated_for
    assert not Bundle.open(bundle.folder).scales_for({"Alpha"}).thresholds


def test_a_score_that_only_tells_the_devices_apart_is_not_validated(bundle, women):
    women = enriched(women)
    beta = np.random.default_rng(1).random(len(women)) < np.where(women.cancer == "yes", 0.8, 0.2)
    found, _ = judged(bundle, women.assign(device=np.where(beta, "Beta", "Alpha"), score=beta + noise(women)))
    assert [rule.met for rule in found.rules][-2:] == [True, False]


def test_a_later_failure_withdraws_a_device_and_a_small_cohort_does_not(bundle, women):
    women = enriched(women)
    _, bundle = judged(bundle, women)
    assert judged(bundle, women.assign(score=noise(women))[:80])[0].validated_for == ["Alpha", "Beta"]
    found, bundle = judged(bundle, women.assign(score=noise(women)).query("device == 'Alpha'"))
    assert found.verdict.endswith("It withdraws the validation for Alpha.")
    assert (bundle.card.validated_for, len(bundle.card.evaluations)) == (["Beta"], 3)


def test_shadow_scores_from_before_new_statistics_are_left_out(bundle, women):
    women = enriched(women)
    shadow = in_shadow(bundle, women)
    assert judged(bundle.amended(statistics={"devices": {"Beta": 1}}), women, shadow)[0].validated_for == [
        "Alpha"
    ]


def test_statistics_that_change_during_scoring_are_kept_and_not_validated(bundle, women):
    scored = scored_by(bundle, enriched(women))
    bundle.amended(statistics={"devices": {"Beta": 1}})
    assert attempt(bundle, scored, scored.bundle_columns[0], record=True).validated_for == ["Alpha"]
    assert Bundle.open(bundle.folder).card.statistics == {"devices": {"Beta": 1}}


@pytest.mark.parametrize(("consecutive", "why"), [(False, "not stated"), (True, "no screening population")])
def test_a_case_control_sample_validates_but_gives_no_scales(bundle, women, consecutive, why):
    women = women[(women.cancer == "yes") | (women.index % 20 == 0)]
    found, bundle = judged(bundle, women, consecutive=consecutive)
    assert why in found.scales
    assert "Alpha" in found.validated_for
    assert bundle.card.evaluations[0].scales is None


def test_stated_weights_give_the_populations_scales(bundle, women):
    sample = enriched(women).assign(weight=lambda table: np.where(table.cancer == "yes", 1, 10))
    scales = judged(bundle, sample)[1].scales_for({"Alpha"})
    assert scales.thresholds[ScoreName.TEXTURE].at(50) == pytest.approx(women.score.median(), rel=0.08)
    assert scales.calibrations[ScoreName.COMBINED].risk_of(0.04) == pytest.approx(0.04, rel=0.25)


def test_a_consecutive_table_whose_healthy_women_lack_scores_gives_no_scales(bundle, women):
    shadow = in_shadow(bundle, women[(women.cancer == "yes") | (women.index % 2 == 0)])
    assert "not a fair sample" in judged(bundle, women, shadow, consecutive=True)[0].scales


def test_a_later_cohort_checks_the_calibration_in_use_and_the_published_models(bundle, women):
    women = women.assign(device="Alpha", relatives=0, biopsies=0, menarche=13, first_birth=25)
    _, bundle = judged(bundle, women, consecutive=True)
    figures = compute_figures(scored_by(bundle, women, consecutive=True, scores=("other",)), Targets())
    checks = {check.name: check.overall.observed_over_expected for check in figures.calibration}
    assert checks["Texture score on Alpha, as calibrated before"] == pytest.approx(1, abs=0.03)
    assert checks["BCSC 5-year risk"] > 1.5  # these women fall ill faster than real ones
    compared = {one.second for one in figures.comparisons if one.first == "Texture score"}
    assert compared > {"Texture with risk factors", "other", "Gail 5-year risk", "Age", "Density"}


def test_two_bundles_are_judged_on_the_women_that_neither_saw(tmp_path, women):
    women = enriched(women)
    first = make_bundle(tmp_path / "1")
    second = make_bundle(tmp_path / "2", women.patient_id[:100]).amended(checksums={"other": "weights"})
    shadow, other = in_shadow(first, women), in_shadow(second, women.assign(score=noise(women)))
    both = {
        study: Reading(scores=shadow.read(study, None).scores + other.read(twin, None).scores, phantom=False)
        for study, twin in zip(shadow.studies, other.studies, strict=True)
    }
    scored_by(first, women)
    scored = score_cohort(tmp_path / "1" / "cohort.csv", [first, second], Shadow(both), Request())
    figures = write_report(scored, tmp_path, Targets(), [first, second])
    assert figures.cohort.left_out[SEEN] >= 100
    assert "Restart any node" in figures.summary
    assert [one.standing for one in figures.standing] == [Standing.VALIDATED, Standing.TRAINED]
    with pytest.raises(InputError, match="same weights"):
        score_cohort(tmp_path / "1" / "cohort.csv", [first, first], shadow, Request())


@pytest.mark.parametrize("next_exams", [True, False])
def test_mri_cancers_whose_next_exams_are_missing_give_no_absolute_risk(tmp_path, next_exams):
    rows = ["healthy,2020-01-01,L,1,,", "healthy,2021-01-01,L,1,,"]
    found = ["ill,2020-01-01,L,1,,", "ill,2021-01-01,L,4,malignant,2021-01-10"]
    rows += found if next_exams else ["ill,2020-01-01,L,1,malignant,2021-01-10"]
    header = "patient_id,exam_date,side,birads,biopsy_result,biopsy_date"
    (table := tmp_path / "cohort.csv").write_text("\n".join([header, *rows]))
    registry = read_registry(table, Kind.MRI, {})
    assert registry.rows["outcome"].dropna().tolist() == ["healthy", "cancer"]
    assert (registry.unrepresentative is None) is next_exams
