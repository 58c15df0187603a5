"""The clinic's words that several parts share."""

from enum import StrEnum

RESEARCH_MARK = "RESEARCH: NOT FOR PATIENT CARE"
MRI_HORIZON_YEARS = 1.25  # "one year" in Hirsch et al.: the next exam, within 15 months


class Modality(StrEnum):
    MAMMOGRAPHY = "MG"
    MRI = "MR"


class Side(StrEnum):
    LEFT = "left"
    RIGHT = "right"

    @property
    def letter(self) -> str:
        """L or R, as DICOM and view labels write it."""
        return self.name[0]

    @property
    def other(self) -> "Side":
        return Side.RIGHT if self is Side.LEFT else Side.LEFT


class Category(StrEnum):
    """BI-RADS breast composition, from almost entirely fatty to extremely dense."""

    A = "a"
    B = "b"
    C = "c"
    D = "d"


class Population(StrEnum):
    """The groups for which the BCSC model has a baseline."""

    WHITE = "white"
    BLACK = "black"
    ASIAN = "asian"
    HISPANIC = "hispanic"
