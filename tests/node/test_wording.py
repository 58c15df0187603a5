from engine.assessment import Assessment, Status
from engine.terms import Modality
from node.wording import describe


def test_a_percentile_is_rounded_down_and_a_calibrated_risk_names_its_horizon():
    texture = {"texture_percentile": 89.6, "texture_risk": 0.021, "texture_risk_horizon_years": 3}
    found = Assessment(
        study_uid="1", modality=Modality.MAMMOGRAPHY, status=Status.ASSESSED, percent_density=20, **texture
    )
    lines = dict(describe(found))
    assert lines["Percentile"] == "89"
    assert lines["Calibrated risk"].startswith("3-year: 2.1%")
