"""The site's table of what images cannot tell: history, earlier cancer, clips, BI-RADS, ethnicity."""

from enum import StrEnum

from pydantic import BaseModel, ConfigDict

from engine.terms import Category, Side


class Race(StrEnum):
    WHITE = "white"
    BLACK = "black"
    ASIAN = "asian"
    CHINESE = "chinese"
    JAPANESE = "japanese"
    FILIPINO = "filipino"
    HAWAIIAN = "hawaiian"
    PACIFIC_ISLANDER = "pacific_islander"
    NATIVE_AMERICAN = "native_american"
    OTHER = "other"


class ClinicalRow(BaseModel):
    """One woman at one exam. None is unknown, which is never read as "no"."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    race: Race | None = None
    hispanic: bool | None = None
    born_in_us: bool | None = None
    density_category: Category | None = None  # the radiologist's
    birads_left: int | None = None
    birads_right: int | None = None
    earlier_cancer: bool | None = None
    known_cancer: bool | None = None  # diagnosed and present at this exam
    implant: bool | None = None
    clips: bool | None = None
    relatives_with_cancer: int | None = None  # first degree
    biopsies: int | None = None
    atypical_hyperplasia: bool | None = None
    menarche_age_years: float | None = None
    has_given_birth: bool | None = None
    first_birth_age_years: float | None = None

    def birads(self, side: Side) -> int | None:
        return self.birads_left if side is Side.LEFT else self.birads_right
