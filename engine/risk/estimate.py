"""What the published equations say of one woman."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from engine.clinical import UNREADABLE_ROW, ClinicalRow, Race
from engine.risk import bcsc, gail
from engine.risk.gail import NO_BIRTHS, Group
from engine.study import Patient
from engine.terms import Category, Population

_POPULATIONS = {Race.WHITE: Population.WHITE, Race.BLACK: Population.BLACK} | dict.fromkeys(
    (Race.ASIAN, Race.CHINESE, Race.JAPANESE, Race.FILIPINO), Population.ASIAN
)
_GAIL_GROUPS: dict[str, Group] = {
    Race.WHITE: Group.WHITE,
    Race.BLACK: Group.BLACK,
    Race.ASIAN: Group.OTHER_ASIAN,
    Race.CHINESE: Group.CHINESE,
    Race.JAPANESE: Group.JAPANESE,
    Race.FILIPINO: Group.FILIPINO,
    Race.HAWAIIAN: Group.HAWAIIAN,
    Race.PACIFIC_ISLANDER: Group.OTHER_PACIFIC_ISLANDER,
}


@dataclass(frozen=True, kw_only=True)
class Figure:
    """A number with its method."""

    value: float
    range: tuple[float, float] | None  # over the plausible categories, when the category is our estimate
    average: float | None  # for her age and group; None for a relative risk
    method: str


@dataclass(frozen=True, kw_only=True)
class Risk:
    """Absolute risks are fractions, and hold only if she has had no breast cancer."""

    category: Category  # the one that the figures use
    category_from_radiologist: bool
    relative: Figure | None = None  # to the average woman of her age group
    five_year: Figure | None = None  # BCSC
    gail_five_year: Figure | None = None
    gail_lifetime: Figure | None = None  # to age 90
    notes: tuple[str, ...] = ()  # why a figure is missing


def reason_for_no_risk(patient: Patient, clinical: ClinicalRow, *, is_screening: bool) -> str | None:
    """Why no screening risk model, published or trained, applies to her."""
    if patient.sex in ("M", "O"):
        return "the models are for women"
    if clinical.unreadable:
        return UNREADABLE_ROW
    if clinical.has_had_cancer:
        return "she has had breast cancer"
    if not is_screening:
        return "the study holds diagnostic images, and the models are for screening"
    return None


def estimate_risk(
    patient: Patient,
    clinical: ClinicalRow,
    category: Category,
    plausible: Sequence[Category],
    *,
    is_screening: bool = True,
    site_population: Population | None = None,
) -> Risk:
    """`category` and `plausible` are our estimate; the radiologist's category, when given, replaces them."""
    if clinical.density_category:
        category, plausible = clinical.density_category, ()
    age = patient.age_years
    risk = Risk(category=category, category_from_radiologist=bool(clinical.density_category))
    if reason := reason_for_no_risk(patient, clinical, is_screening=is_screening):
        return replace(risk, notes=(f"No risk figure: {reason}.",))
    if age is None:
        return replace(risk, notes=("No risk figure: her age is missing or inconsistent.",))
    if age < bcsc.FIRST_AGE_YEARS:
        return replace(risk, notes=(f"No risk figure: the models start at age {bcsc.FIRST_AGE_YEARS}.",))

    def figure(of: Callable[[Category], float], method: str, average: float | None = None) -> Figure:
        spread = [of(other) for other in plausible]
        span = (min(spread), max(spread)) if spread else None
        return Figure(value=of(category), range=span, average=average, method=method)

    population = _population(clinical, site_population)
    risk = replace(
        risk, relative=figure(partial(bcsc.relative_risk, age, population=population), "BCSC 2008")
    )
    if age > bcsc.LAST_ABSOLUTE_AGE_YEARS:
        note = f"No BCSC 5-year risk: it is given up to age {bcsc.LAST_ABSOLUTE_AGE_YEARS}."
        risk = replace(risk, notes=(note,))
    elif population is None:
        why = "the model has no baseline for her group" if clinical.race else "her population is not known"
        risk = replace(risk, notes=(f"No BCSC 5-year risk: {why}.",))
    else:
        five_year = partial(
            bcsc.five_year_risk,
            age,
            population=population,
            relative_with_cancer=_any(clinical.relatives_with_cancer),
            biopsy=_any(clinical.biopsies),
        )
        method = f"BCSC 2008, {population.title()} women in the US"
        risk = replace(risk, five_year=figure(five_year, method, bcsc.average_risk(age, population)))
    try:
        return _with_gail(risk, age, clinical, population)
    except ValueError as why_not:
        return replace(risk, notes=(*risk.notes, f"No Gail risk: {why_not}."))


def _with_gail(risk: Risk, age: int, clinical: ClinicalRow, population: Population | None) -> Risk:
    answers = {
        "biopsies": clinical.biopsies,
        "relatives with cancer": clinical.relatives_with_cancer,
        "age at menarche": clinical.menarche_age_years,
        "age at first birth": NO_BIRTHS
        if clinical.has_given_birth is False
        else clinical.first_birth_age_years,
    }
    missing = [question for question, answer in answers.items() if answer is None]
    if len(missing) == len(answers):
        return risk
    if missing:
        raise ValueError(f"her history lacks {', '.join(missing)}")
    # Her history and this exam's row can each be sound and still disagree.
    if clinical.has_given_birth is False and clinical.first_birth_age_years is not None:
        raise ValueError("her history gives an age at first birth but no birth")
    if clinical.atypical_hyperplasia and not clinical.biopsies:
        raise ValueError("her history gives atypical hyperplasia but no biopsy")
    if age > gail.LAST_AGE_YEARS - 5:
        raise ValueError(f"it is given up to age {gail.LAST_AGE_YEARS - 5}")
    history = gail.History(
        group=_gail_group(clinical, population),
        biopsies=clinical.biopsies,
        hyperplasia=clinical.atypical_hyperplasia if clinical.biopsies else None,
        menarche_age_years=clinical.menarche_age_years,
        first_birth_age_years=answers["age at first birth"],
        relatives=clinical.relatives_with_cancer,
    )
    five_year, lifetime = (
        Figure(
            value=gail.absolute_risk(history, age, end),
            range=None,
            average=gail.average_risk(history.group, age, end),
            method="Gail model (NCI BCRAT)",
        )
        for end in (age + 5, gail.LAST_AGE_YEARS)
    )
    return replace(risk, gail_five_year=five_year, gail_lifetime=lifetime)


def _population(clinical: ClinicalRow, site: Population | None) -> Population | None:
    """Her own group comes before the site's, also when the model has no baseline for it."""
    if clinical.hispanic:
        return Population.HISPANIC
    if clinical.race:
        return _POPULATIONS.get(clinical.race)
    return None if site is Population.HISPANIC and clinical.hispanic is False else site


def _gail_group(clinical: ClinicalRow, population: Population | None) -> Group:
    if population is Population.HISPANIC:
        if clinical.born_in_us is None:
            raise ValueError("for a Hispanic woman it needs to know whether she was born in the US")
        return Group.HISPANIC_US_BORN if clinical.born_in_us else Group.HISPANIC_FOREIGN_BORN
    if group := _GAIL_GROUPS.get(clinical.race or population or ""):
        return group
    raise ValueError("the model has no rates for her group" if clinical.race else "her race is not known")


def _any(count: int | None) -> bool | None:
    return None if count is None else count > 0
