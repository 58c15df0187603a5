"""Which mammograms get a risk figure, from the files to the answer."""

import pytest

import engine
from engine.options import Options
from tests.engine.mammography.exams import L_CC, another, edit, phantom, study_of


@pytest.fixture
def assess(tmp_path):
    def assess(images):
        paths = [instance.path for instance in study_of(images, tmp_path).instances]
        [found] = engine.assess(paths, options=Options(population="white"))
        return found.percent_density, found.relative_risk, found.five_year_risk

    return assess


@pytest.mark.parametrize("absent", ["PatientAge", "PatientBirthDate"])
def test_either_attribute_gives_her_age(assess, absent):
    image = phantom()[L_CC]
    expected = assess([image])
    assert None not in expected
    assert assess([edit(image, **{absent: None})]) == expected


@pytest.mark.parametrize("attributes", [{"PatientAge": None, "PatientBirthDate": None}, {"PatientSex": "M"}])
def test_without_an_age_or_for_a_man_there_is_the_same_density_and_no_risk(assess, attributes):
    image = phantom()[L_CC]
    density, *_ = assess([image])
    assert assess([edit(image, **attributes)]) == (density, None, None)


def test_beside_a_spot_view_there_is_the_same_density_and_no_risk(assess):
    image = phantom()[L_CC]
    density, *_ = assess([image])
    assert assess([image, another(image, PaddleDescription="SPOT")]) == (density, None, None)
