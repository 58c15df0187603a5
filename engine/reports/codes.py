"""The coded concepts of the results: standard ones where they exist, and one private scheme for the rest."""

from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from engine.mri.findings import Curve
from engine.mri.scores import RiskGroup
from engine.terms import Category, Modality, Side

SCHEME = "99BREASTRISK"


def _private(value: str, meaning: str) -> Code:
    return Code(value, SCHEME, meaning)


DENSE_AREA = _private("DENSE_AREA", "Dense area")
BREAST_AREA = _private("BREAST_AREA", "Breast area without pectoral muscle")
RELATIVE_RISK = _private("RELATIVE_RISK", "Risk relative to her age group")
FIVE_YEAR_RISK = _private("RISK_5Y", "5-year risk if she has had no breast cancer")
GAIL_FIVE_YEAR_RISK = _private("GAIL_RISK_5Y", "Gail 5-year risk if she has had no breast cancer")
GAIL_LIFETIME_RISK = _private("GAIL_RISK_TO_90", "Gail risk to age 90 if she has had no breast cancer")
RANGE_LOW = _private("RANGE_LOW", "Lowest over the plausible density categories")
RANGE_HIGH = _private("RANGE_HIGH", "Highest over the plausible density categories")
TEXTURE_SCORE = _private("TEXTURE", "Texture score")
COMBINED_SCORE = _private("COMBINED", "Texture score with risk factors")
PERCENTILE = _private("PERCENTILE", "Percentile")
TOP_TENTH = _private("TOP_TENTH", "In the top 10%")
CALIBRATED_RISK = _private("CALIBRATED_RISK", "Calibrated risk if she has had no breast cancer")
HORIZON = _private("HORIZON", "Risk horizon")
BACKGROUND_ENHANCEMENT = _private("BACKGROUND", "Background enhancement")
EARLY_ENHANCEMENT = _private("EARLY", "Early enhancement")
REGION_SCORE = _private("REGION_SCORE", "Ranking score")
PRIOR_SIZE = _private("PRIOR_SIZE", "Size on the prior exam")
CENTRE_LPS = (
    _private("CENTRE_X", "Centre, towards her left"),
    _private("CENTRE_Y", "Centre, towards her back"),
    _private("CENTRE_Z", "Centre, towards her head"),
)
DIAGNOSTIC_SCORE = _private("DIAGNOSTIC", "Diagnostic score")
ONE_YEAR_SCORE = _private("ONE_YEAR", "One-year score")
RISK_GROUP = _private("RISK_GROUP", "Group by one-year score")
SCORE_BAND = _private("SCORE_BAND", "Band of the voxel score")
USED = _private("USED", "Images used")
LEFT_OUT = _private("LEFT_OUT", "Left out")
REFUSAL = _private("NOT_ASSESSED", "Code for why the study was not assessed")
RISK_GROUPS = {group: _private(group.name, f"{group.title()} group") for group in RiskGroup}

DENSITY = codes.DCM.PercentFibroglandularTissue
SIZE = codes.SCT.LongAxis
AVERAGE = codes.SCT.MeanValueOfPopulation
COMPOSITIONS = {
    Category.A: codes.SCT.AlmostEntirelyFat,
    Category.B: codes.SCT.ScatteredFibroglandularDensities,
    Category.C: codes.SCT.HeterogeneouslyDense,
    Category.D: codes.SCT.ExtremelyDense,
}
CURVES = {
    Curve.PERSISTENT: codes.DCM.PersistentDelayedPhaseType1Curve,
    Curve.PLATEAU: codes.DCM.PlateauDelayedPhaseType2Curve,
    Curve.WASHOUT: codes.DCM.WashoutDelayedPhaseType3Curve,
}
CLOCK_POSITIONS = {hour: getattr(codes.SCT, f"_{hour}OClockPosition") for hour in range(1, 13)}
LATERALITIES = {Side.LEFT: codes.SCT.Left, Side.RIGHT: codes.SCT.Right, None: codes.SCT.Bilateral}
BREASTS = {Side.LEFT: codes.SCT.LeftBreast, Side.RIGHT: codes.SCT.RightBreast}
PROCEDURES = {Modality.MAMMOGRAPHY: codes.SCT.Mammography, Modality.MRI: codes.SCT.MRIOfBreast}
ENHANCING_LESION = Code("C113842", "NCIt", "Enhancing Lesion")
YES_OR_NO = {True: codes.SCT.Yes, False: codes.SCT.No}

# Viewers print a unit's code, so a number without a unit says its range instead of "1".
PERCENT = Code("%", "UCUM", "percent")
RATIO = codes.UCUM.Ratio
SCORE = Code("{0:1}", "UCUM", "range: 0:1")
RANK = Code("{0:100}", "UCUM", "range: 0:100")
MM = codes.UCUM.Millimeter
CM2 = Code("cm2", "UCUM", "square centimeter")
ML = Code("ml", "UCUM", "milliliter")
MONTHS = codes.UCUM.Month
YEARS = codes.UCUM.Year


def briefly(concept: Code) -> Code:
    """The same code with a name short enough that its number stays on the screen beside a right breast."""
    return concept._replace(meaning="Density") if concept == DENSITY else concept
