"""The opening paragraph: what the figures support and what they do not, in plain words."""

from collections import Counter
from collections.abc import Iterator

from training.evaluation.auc import Auc
from training.evaluation.figures import Figures
from training.evaluation.sample import FEWEST_FOR_AN_INTERVAL
from training.evaluation.scored import ANY_CANCER, Origin
from training.evaluation.standing import FEWEST_CANCERS, FEWEST_ON_A_SOURCE, LEAST_AUC


def summarise(figures: Figures) -> str:
    return " ".join([*_finding(figures), *_limits(figures), *_standing(figures)])


def _finding(figures: Figures) -> Iterator[str]:
    cohort = figures.cohort
    if cohort.phantom:
        yield "This cohort holds phantoms, so nothing here is a clinical result."
    women = f"{cohort.women:,} women, {cohort.women_with_cancer:,} of whom had a cancer"
    if not figures.scores:
        yield f"After exclusions there were {women}: too few for any figure."
        if commonest := Counter(cohort.left_out).most_common(3):
            reasons = "; ".join(f"{reason.rstrip('.')} ({count:,})" for reason, count in commonest)
            yield f"Rows were left out because: {reasons}."
        return
    score = figures.scores[0]
    performance = score.outcomes[ANY_CANCER]
    auc, top = performance.auc, performance.top_tenth
    low, high = auc.interval
    yield f"In {women}, “{score.name}” had an AUC of {auc.value:.2f} (95% interval {low:.2f} to {high:.2f}),"
    yield "where 0.5 is chance and 1 is perfect."
    yield _reading(auc, cohort.women_with_cancer, phantom=cohort.phantom)
    if top.effort and top.cancers and top.effort.count:
        held = f"{top.effort.value:.0%} of {cohort.unit}s held {top.cancers.value:.0%} of the cancers"
        yield f"The highest-scoring {held}."
    if cohort.women_with_cancer >= FEWEST_FOR_AN_INTERVAL:
        yield from _against_others(figures)


def _reading(auc: Auc, cancers: int, *, phantom: bool) -> str:
    low, high = auc.interval
    if cancers < FEWEST_FOR_AN_INTERVAL:
        return "So few cancers support no conclusion, and the interval itself is unreliable."
    if high < 0.5:
        return "That is worse than chance: here, lower scores went with cancer."
    if low <= 0.5:
        return "That does not show that it ranks women better than chance."
    if phantom:
        return "That is better than chance on phantoms, which says nothing about women."
    if cancers < FEWEST_CANCERS:
        return f"That is better than chance, but with under {FEWEST_CANCERS} cancers it is only a first look."
    if low <= LEAST_AUC:
        return "That is better than chance, but may be too weak to be of use."
    return "That supports using it to rank women like these by risk."


def _against_others(figures: Figures) -> Iterator[str]:
    tests = {
        f"“{comparison.second}”": comparison.outcomes[ANY_CANCER].paired
        for comparison in figures.comparisons
        if comparison.first == figures.scores[0].name
    }
    findings = {
        "It did better than": [name for name, test in tests.items() if test.p < 0.05 and test.value > 0],
        "It did worse than": [name for name, test in tests.items() if test.p < 0.05 and test.value < 0],
        "It was not shown to differ from": [name for name, test in tests.items() if test.p >= 0.05],
    }
    yield from (f"{finding} {_listed(names)}." for finding, names in findings.items() if names)


def _limits(figures: Figures) -> Iterator[str]:
    if not figures.scores:
        return
    weak = [
        f"{title} {group.name}"
        for title, groups in figures.subgroups.items()
        for group in groups
        if group.auc and group.cancers >= FEWEST_ON_A_SOURCE and group.auc.interval[0] <= 0.5
    ]
    if weak and figures.scores[0].outcomes[ANY_CANCER].auc.interval[0] > 0.5:
        yield f"It was not shown to beat chance for {_listed(weak)}."
    for check in figures.calibration:
        if check.overall and not check.fitted:
            ratio = check.overall.observed_over_expected
            low, high = check.overall.observed_over_expected_interval
            how = "overstated" if high < 1 else "understated" if low > 1 else "did not clearly miss"
            yield f"“{check.name}” {how} the risk: observed over expected was {ratio:.2f}."
    horizon_years = next((check.horizon_years for check in figures.calibration if check.overall), None)
    followed = figures.cohort.median_follow_up_years is not None
    if horizon_years and figures.cohort.origin is Origin.TABLE and not followed:
        yield f"With no follow-up in the table, every outcome was taken to be the {horizon_years:g}-year one."
    if figures.cohort.unrepresentative:
        yield (
            "The cohort may hold more cancers than a clinic sees, so it gives no absolute risk, and its "
            "percentiles and predictive values are only this table's."
        )
    if not figures.cohort.names_women:
        yield "The table names no woman: if any has several rows, the intervals are too narrow."
    yield "Nothing here shows that acting on the score helps, or that it works on other women or equipment."


def _standing(figures: Figures) -> Iterator[str]:
    if figures.cohort.origin is Origin.TABLE:
        yield "A table of scores validates no model, and cannot show whether one was trained on these women."
    for number, attempt in enumerate(figures.standing, 1):
        yield f"Model {number}: {attempt.verdict}" if len(figures.standing) > 1 else attempt.verdict
    if not all(attempt.recorded for attempt in figures.standing):
        yield "This was not recorded in the bundle."
    elif any(attempt.changes_reports for attempt in figures.standing):
        yield "Restart any node that runs the bundle, for this to take effect."


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]
