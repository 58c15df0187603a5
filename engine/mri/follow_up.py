"""When a breast may have a one-year score, and the follow-up of its risk group (Hirsch et al., Fig. 2)."""

from collections.abc import Mapping
from dataclasses import dataclass

from engine.bundle import Thresholds
from engine.clinical import UNREADABLE_ROW, ClinicalRow
from engine.mri.scores import FollowUp, RiskGroup
from engine.study import Patient
from engine.terms import Side

LOWER_PERCENTILE, HIGHER_PERCENTILE = 20, 90
REGULAR_MONTHS = {1: 12, 2: 12, 3: 6}  # by BI-RADS; lower risk doubles them
UNREAD = "The score applies only if read as BI-RADS 1–3. No interval is given until then."


@dataclass(frozen=True)
class Advice:
    follow_up: FollowUp | None
    note: str | None = None  # the condition on the score, or why the interval is not the table's


def why_no_score(side: Side, patient: Patient, clinical: ClinicalRow, *, one_year: bool = True) -> str | None:
    """Why this breast may have no one-year score, or else no diagnostic score; None when it may."""
    birads = clinical.birads(side) if one_year else None
    reasons = {
        UNREADABLE_ROW: clinical.unreadable,
        "she has a known cancer": clinical.known_cancer or 6 in map(clinical.birads, Side),
        "the clinical table or the exam's headers mention an implant": clinical.implant,
        "the model is for women": patient.sex == "M",
        f"it is for BI-RADS 1–3, and this breast was read as BI-RADS {birads}": birads in (0, 4, 5),
    }
    return next((f"No one-year score: {reason}." for reason, holds in reasons.items() if holds), None)


def risk_group(score: float, thresholds: Thresholds) -> RiskGroup:
    """A score on a threshold is medium, so that a model which gives everyone one score changes nothing."""
    if score > thresholds.at(HIGHER_PERCENTILE):
        return RiskGroup.HIGHER
    return RiskGroup.LOWER if score < thresholds.at(LOWER_PERCENTILE) else RiskGroup.MEDIUM


def advise(
    groups: Mapping[Side, RiskGroup], clinical: ClinicalRow, *, found: bool, cut_off: bool
) -> dict[Side, Advice]:
    """For each scored breast.

    `found`: either breast has a region or a high diagnostic score. `cut_off`: either is not imaged whole.
    """
    hindrance = None
    if found:
        hindrance = "the analysis found something in this exam"
    elif cut_off:
        hindrance = "the field of view cuts through a breast"
    elif not all(side in groups and clinical.birads(side) in REGULAR_MONTHS for side in Side):
        hindrance = "the other breast was not both scored and read as BI-RADS 1–3"
    return {side: _advice(group, clinical.birads(side), hindrance) for side, group in groups.items()}


def stricter(follow_ups: Mapping[Side, FollowUp | None], clinical: ClinicalRow) -> FollowUp | None:
    """The woman's follow-up: none unless every breast that was imaged or read has one."""
    sides = [side for side in Side if side in follow_ups or clinical.birads(side) is not None]
    given = [follow_up for side in sides if (follow_up := follow_ups.get(side))]
    return min(given, key=lambda follow_up: follow_up.months) if given and len(given) == len(sides) else None


def _advice(group: RiskGroup, birads: int | None, hindrance: str | None) -> Advice:
    if birads not in REGULAR_MONTHS:
        return Advice(None, UNREAD)
    if group is RiskGroup.HIGHER:
        return Advice(FollowUp(months=0, advice="Re-evaluate this exam now"))
    months = REGULAR_MONTHS[birads]
    regular = FollowUp(months=months, advice=f"Regular follow-up in {months} months")
    if group is RiskGroup.MEDIUM:
        return Advice(regular)
    if hindrance:
        return Advice(regular, f"No longer interval: {hindrance}.")
    return Advice(FollowUp(months=2 * months, advice=f"{2 * months} months, if the radiologist confirms"))
