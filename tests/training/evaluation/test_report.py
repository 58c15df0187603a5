"""Tables of scores from other tools, through to the report."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from engine.errors import InputError
from tests.training.evaluation.cohorts import evaluate, screening_table
from training.evaluation.figures import compute_figures
from training.evaluation.imported import read_scores
from training.evaluation.operating import Targets
from training.evaluation.request import Request
from training.evaluation.run import write_report
from training.evaluation.summary import summarise

MARKUP = "<script>alert(1)</script> $x^$"
PLAIN = "score,cancer\n0.9,1\n0.6,yes\n0.7,No\n0.1,0\n"


def read(folder, table, outcome="cancer", scores=("score",), **request):
    path = folder / "scores.csv"
    path.write_text(table if isinstance(table, str) else table.to_csv(index=False))
    return read_scores(path, outcome, Request(scores=scores, **request))


@pytest.fixture(scope="module")
def women():
    women = screening_table(8000).rename(columns={"other": MARKUP}).replace({"Beta": MARKUP})
    return women.assign(located=np.where(women.index % 2, "yes", "no"))


@pytest.fixture(scope="module")
def out(tmp_path_factory, women):
    out = tmp_path_factory.mktemp("report")
    women.to_csv(out / "scores.csv", index=False)
    columns = ["--score", "score", MARKUP, "--risk", "true_risk", "--outcome", "cancer"]
    assert evaluate(out / "scores.csv", "--out", out, *columns, "--consecutive", "--npv", 0.99).exit_code == 0
    return out


@pytest.fixture(scope="module")
def figures(out):
    return json.loads((out / "report.json").read_text())


def test_each_kind_of_cancer_has_its_auc_against_everyone_else(figures, women):
    cancer, soon = women.cancer == "yes", women.follow_up_years < 2
    for kind, positive in {"interval": cancer & soon, "long_term": cancer & ~soon, "cancer": cancer}.items():
        found = figures["scores"][0]["outcomes"][kind]
        top, specific = women.score.quantile(0.9), women.score[~positive].quantile(0.9)
        assert found["auc"]["value"] == pytest.approx(roc_auc_score(positive, women.score))
        assert found["top_tenth"]["cancers"]["value"] == (women.score[positive] > top).mean()
        sensitivity = found["at_90_specificity"]["cancers"]["value"]
        assert sensitivity == pytest.approx((women.score[positive] > specific).mean(), abs=0.02)


def test_further_columns_unlock_the_rest(figures, women):
    assert [score["name"] for score in figures["scores"]] == ["score", MARKUP, "true_risk", "Age", "Density"]
    assert list(figures["by_density"]["matrices"]) == ["everyone", "interval", "long_term", "cancer"]
    assert figures["omission"]["points"][1]["precision"]["value"] >= 0.99
    low, high = figures["calibration"][1]["overall"]["observed_over_expected_interval"]
    assert low < 1 < high
    fifties = women[women.age.between(50, 59)]
    [found] = [group for group in figures["subgroups"]["age"] if group["name"] == "50–59"]
    assert found["auc"]["value"] == pytest.approx(roc_auc_score(fifties.cancer == "yes", fifties.score))
    located = women.query("cancer == 'yes' and located == 'yes'")
    assert figures["localisation"]["all"]["located"]["count"] == len(located)
    assert f"It did better than “{MARKUP}”" in figures["summary"]
    assert figures["summary"].endswith("whether one was trained on these women.")


def test_the_report_is_self_contained_and_names_no_patient(out):
    page = (out / "report.html").read_text()
    assert "MRN" not in page + (out / "report.json").read_text()
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert "<script" not in page
    assert "&lt;script&gt;" in page


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_chromium_prints_the_report_on_a_few_pages(out):
    options = [
        "--headless",
        "--no-sandbox",
        "--disable-background-networking",
        f"--user-data-dir={out}/profile",
    ]
    subprocess.run(
        ["chromium", *options, f"--print-to-pdf={out}/report.pdf", out / "report.html"], check=True
    )
    assert 4 <= len(re.findall(rb"/Type /Page\b", (out / "report.pdf").read_bytes())) <= 8


def test_a_score_and_an_outcome_are_enough(tmp_path):
    figures = write_report(read(tmp_path, PLAIN), tmp_path, Targets())
    assert figures.scores[0].outcomes["cancer"].auc.value == 0.75
    assert "not stated to be a consecutive cohort" in figures.calibration[0].not_checked
    assert "So few cancers support no conclusion" in figures.summary
    assert "names no woman" in figures.summary


def test_a_risk_without_follow_up_says_what_was_assumed(tmp_path, women):
    scored = read(tmp_path, women[["score", "cancer"]][:2000], risks=("score",), consecutive=True)
    assert "taken to be the 5-year one" in summarise(compute_figures(scored, Targets()))


def test_a_score_that_runs_the_wrong_way_is_called_so(tmp_path, women):
    scored = read(tmp_path, women[["score", "cancer"]][:2000].assign(score=-women.score))
    assert "lower scores went with cancer" in summarise(compute_figures(scored, Targets()))


def test_rows_that_say_nothing_are_left_out_and_counted(tmp_path):
    scored = read(tmp_path, PLAIN + ",1\n0.5,\n0.5,screen-detected\nhigh,1\n", skip_bad_rows=True)
    reasons = ("bad row", "no score", "outcome unknown", "cancer detected at this screen")
    assert (len(scored.rows), scored.left_out) == (4, dict.fromkeys(reasons, 1))


def test_skipping_many_bad_rows_forfeits_calibration(tmp_path):
    assert (
        "bad rows"
        in read(tmp_path, PLAIN + "high,1\n", skip_bad_rows=True, consecutive=True).unrepresentative
    )


@pytest.mark.parametrize("categories", ["dbca", "4231"])
def test_density_may_be_a_category_and_a_score(tmp_path, categories):
    table = pd.DataFrame({"Density": list(categories), "Cancer group": ["IC", "LTC", "healthy", "healthy"]})
    figures = compute_figures(read(tmp_path, table, "cancer group", ("density",)), Targets())
    assert [(score.name, score.outcomes["cancer"].auc.value) for score in figures.scores] == [
        ("density", 0.75)
    ]
    assert figures.by_density.columns == list("abcd")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("score,result\n1,1\n", "has no column cancer"),
        ("value,cancer\n1,1\n", "has no column score"),
        ("score,cancer\n", "at least two women"),
        ("score,cancer\n1,1\n2,1\n3,0\n", "at least two women"),
        (PLAIN + "0.5,2\n", "line 6: cancer is '2'"),
        (PLAIN + "inf,1\n", "line 6: .*not a number"),
        ("score,cancer,woman\n1,1,\n", "line 2: woman is missing"),
        ("score,cancer,side\n1,1,L\n0,0,R\n", "needs a column woman"),
        ("score,cancer,weight\n1,1,0\n", "line 2: weight is missing or 0"),
        ("score,cancer,follow_up_months\n1,1,3\n1,0,\n", "line 3: the length of follow-up is missing"),
        ("score,cancer,follow_up_days\n1,1,412\n1,0,1.830\n", "line 3: '1.830' .* ambiguous"),
        ('score,cancer,follow_up_days\n1,1,412\n1,0,"1,830"\n', "line 3: '1,830' .* Write whole days"),
        ("score,cancer\n,1\n", r"Left out: no score \(1\)"),
        ("score,cancer,cancer_group\n1,0,interval\n", "line 2: cancer_group and the outcome disagree"),
        (
            "score,cancer,weight\n" + "".join(f"1,{kg % 2},{kg}\n" for kg in (7, *range(45, 120))),
            "body weights",
        ),
    ],
)
def test_a_faulty_table_is_refused_with_the_cause(tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, table)


def test_imported_scores_cannot_be_put_to_a_bundles_name(tmp_path):
    with pytest.raises(InputError, match="never judged by imported"):
        evaluate("scores.csv", "--out", tmp_path, "--model", tmp_path, "--score", "s", "--outcome", "o")


def test_a_second_bundle_is_not_taken_for_a_column(tmp_path):
    with pytest.raises(InputError, match="second needs an option"):
        evaluate("cohort.csv", "--out", tmp_path, "--model", "first", "second")


ROW = st.fixed_dictionaries(
    {
        "score": st.sampled_from([0, 0.1, 0.5, 1]),
        "other": st.sampled_from([None, -1e30, 0, 7]),
        "cancer": st.sampled_from(["0", "1", "interval"]),
        "woman": st.integers(0, 9),
        "follow_up_years": st.sampled_from([0, 1, 5, 6]),
        "weight": st.sampled_from([0.1, 1, 1000]),
        "age": st.sampled_from([None, 30, 60]),
        "density": st.sampled_from([None, 0, 50]),
        "device": st.sampled_from([None, "A", "B"]),
    }
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=25)
@given(rows=st.lists(ROW, min_size=4, max_size=30))
def test_no_small_odd_table_breaks_the_figures(tmp_path_factory, rows):
    table = pd.DataFrame(rows)
    table.loc[:3, "cancer"], table.loc[:3, "woman"] = list("1100"), range(4)
    scored = read(tmp_path_factory.mktemp("odd"), table, scores=("score", "other"), risks=("score",))
    figures = compute_figures(scored, Targets())
    assert summarise(figures)
    assert not re.search(r"\b(nan|inf)\b", repr(figures))


def test_an_id_without_its_leading_zeros_or_in_another_case_is_the_same_woman(tmp_path):
    scored = read(tmp_path, "woman,score,cancer\n007a,1,0\n7A,2,0\n8,3,0\n9,4,1\n10,5,1\n")
    assert scored.rows["woman"].nunique() == 4
