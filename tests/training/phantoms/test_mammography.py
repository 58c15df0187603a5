import csv

import numpy as np
import pytest

from engine.errors import InputError
from engine.mammography.texture.card import REDUCED
from engine.mammography.texture.framing import frame_view
from engine.study import read_studies
from tests.engine.mammography.texture.exams import dicom_errors, views_of
from training.evaluation.auc import auc
from training.phantoms.identity import write
from training.phantoms.mammography import draw_cohort, mammogram, write_cohort

LOOKS = ["raw", "soft", "crisp", "dark"]


@pytest.mark.needs("dciodvfy")
@pytest.mark.parametrize("look", LOOKS)
def test_every_look_is_valid_dicom(look, tmp_path):
    assert [dicom_errors(path) for path in write(mammogram(7, look=look), tmp_path)] == [[]] * 4


@pytest.mark.parametrize("look", LOOKS)
def test_every_look_reads_as_four_views_that_brighten_with_density(look, tmp_path):
    fatty, dense = (views_of(mammogram(7, look=look, density=share), tmp_path) for share in (0.1, 0.6))
    assert [view.name for view in dense] == ["R CC", "L CC", "R MLO", "L MLO"]
    assert np.quantile(dense[0].image[dense[0].breast], 0.7) > np.quantile(
        fatty[0].image[fatty[0].breast], 0.7
    )


def test_a_seed_gives_the_same_images_and_other_pixels_get_other_uids():
    assert mammogram(7) == mammogram(7)
    variants = [mammogram(7), mammogram(7, look="raw"), mammogram(7, density=0.5), mammogram(8)]
    assert len({view.SOPInstanceUID for views in variants for view in views}) == 16
    assert mammogram(7)[0].PatientName == "Phantom^0007"


def test_a_woman_is_the_same_at_any_spacing(tmp_path):
    coarse, fine = (views_of(mammogram(7, spacing_mm=mm)[:1], tmp_path)[0] for mm in (2, 0.5))
    pixels = [frame_view(view, REDUCED).pixels.flatten() for view in (coarse, fine)]
    assert np.corrcoef(pixels)[0, 1] > 0.97


def test_texture_changes_the_grain_and_neither_brightness_nor_contrast():
    strands, nodules = (
        np.stack([mammogram(seed, texture=texture)[1].pixel_array[50:100, :30] / 4095 for seed in range(12)])
        for texture in (0, 1)
    )
    assert (nodules.mean(), nodules.std()) == pytest.approx((strands.mean(), strands.std()), abs=0.005)
    assert np.diff(nodules).std() > 1.2 * np.diff(strands).std()


def test_cancers_follow_texture_which_is_independent_of_density():
    cohort = draw_cohort(2000, seed=0)
    texture, density = np.transpose([(woman.texture, woman.density) for woman in cohort])
    cancers = np.array([woman.diagnosis is not None for woman in cohort])
    assert cancers.sum() == 600
    assert auc(texture, cancers) > 0.9
    assert abs(np.corrcoef(texture, density)[0, 1]) < 0.06


def test_each_row_of_a_cohort_names_one_study(tmp_path):
    with write_cohort(tmp_path, 3, seed=1).open() as table:
        rows = {
            (r["patient_id"], r["accession_number"], r["exam_date"], r["age"]) for r in csv.DictReader(table)
        }
    studies = read_studies([tmp_path / "dicom"])
    assert rows == {
        (s.patient.id, s.accession_number, str(s.date), str(s.patient.age_years)) for s in studies
    }
    assert len(rows) == 3


def test_an_unknown_look_is_an_error_that_lists_the_known_ones():
    with pytest.raises(InputError, match="raw, soft, crisp, dark"):
        mammogram(0, look="sepia")
