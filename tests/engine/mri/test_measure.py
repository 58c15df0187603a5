"""Masks, regions and measurements of phantoms, whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.mri_exams import measured
from engine.errors import NotScored, Reason, Refusal
from engine.mri.channels import channels
from engine.mri.findings import Curve, Grid, Plane
from engine.mri.grids import voxel_ml
from engine.terms import Side
from tests.engine.mri.storing import changed
from training.phantoms.mri import Clock, Layout, Lesion, field_of_view, scan

TIMES_S = (0, 90, 270)
CANCER_AT_2 = Lesion(Side.LEFT, place=(0.43, 0.45, 0.25))
BENIGN_AT_8 = Lesion(Side.RIGHT, 18, malignant=False, place=(-0.43, 0.45, -0.25))
LEFT_BREAST = field_of_view(Plane.SAGITTAL, (4, 2, 2), side=Side.LEFT)


@pytest.fixture(scope="module")
def exam():
    return scan(3, lesions=[CANCER_AT_2, BENIGN_AT_8], times_s=TIMES_S)


@pytest.fixture(scope="module")
def mri(exam):
    return measured(exam.datasets(layout=Layout.ENHANCED))


@pytest.fixture(scope="module")
def one_breast():
    return scan(3, lesions=[CANCER_AT_2], times_s=TIMES_S, grid=LEFT_BREAST)


def of(exam):
    return measured(exam.datasets(layout=Layout.ENHANCED))


def off_mm(region, exam, number=0):
    return np.linalg.norm(region.centre_lps_mm - exam.lesion_centres_lps_mm[number])


def placed(exam, change):
    return replace(exam, grid=Grid(exam.grid.shape, change @ exam.grid.affine))


@pytest.mark.parametrize(
    ("number", "clock", "curve"), [(0, 2, Curve.WASHOUT), (1, 8, Curve.PERSISTENT)], ids=["cancer", "benign"]
)
def test_a_lesion_is_its_breasts_only_region_with_its_place_size_and_curve(exam, mri, number, clock, curve):
    lesion = exam.woman.lesions[number]
    [region] = mri.breasts[lesion.side].regions
    assert off_mm(region, exam, number) < 2
    assert (region.clock_position, region.curve) == (clock, curve)
    assert region.size_mm == pytest.approx(lesion.diameter_mm, abs=3)
    assert region.volume_ml == pytest.approx(exam.lesion_masks[number].sum() * voxel_ml(exam.grid), rel=0.2)


def test_a_cancer_outranks_a_benign_mass(mri):
    assert mri.breasts[Side.LEFT].regions[0].score > 1.3 * mri.breasts[Side.RIGHT].regions[0].score


@pytest.mark.parametrize("side", Side)
def test_a_mask_holds_the_gland_and_neither_heart_nor_air(exam, mri, side):
    breast, truth = mri.breasts[side], exam.breast_mask(side)
    gland = exam.gland_mask & truth
    assert breast.mask[gland].mean() > 0.99
    assert ndimage.distance_transform_edt(~truth, exam.grid.spacing_mm)[breast.mask].max() < 12
    assert breast.fibroglandular_volume_ml == pytest.approx(gland.sum() * voxel_ml(exam.grid), rel=0.2)
    assert np.linalg.norm(breast.nipple_lps_mm - exam.woman.nipple_mm(side)) < 8


@pytest.mark.parametrize(("seed", "fat_saturated"), [(10, True), (11, True), (12, True), (13, False)])
def test_motion_and_vessels_make_no_region(seed, fat_saturated):
    mri = of(scan(seed, lesions=(), times_s=TIMES_S, motion_mm=2.5, fat_saturated=fat_saturated))
    assert [breast.regions for breast in mri.breasts.values()] == [(), ()]


@pytest.mark.parametrize(
    ("plane", "spacing_mm", "options"),
    [
        (Plane.SAGITTAL, (4, 2, 2), {"flipped": (0, 2)}),
        (Plane.AXIAL, (4, 2, 2), {"flipped": (1, 2), "tilt_deg": 10}),
        (Plane.CORONAL, (3, 2.5, 2.5), {"flipped": (1,)}),
    ],
)
@pytest.mark.parametrize("side", Side)
def test_side_and_clock_do_not_depend_on_how_the_slices_lie(plane, spacing_mm, options, side):
    grid = field_of_view(plane, spacing_mm, side=side, **options)
    exam = scan(4, lesions=[replace(CANCER_AT_2, side=side)], times_s=(0, 90), grid=grid)
    [breast] = of(exam).breasts.values()
    [region] = breast.regions
    assert (breast.side, breast.dynamic.plane, region.clock_position) == (side, plane, 2)
    assert off_mm(region, exam) < 2


def test_left_and_right_as_separate_series_are_both_measured(exam, one_breast):
    grid = field_of_view(Plane.SAGITTAL, (4, 2, 2), side=Side.RIGHT)
    right = scan(3, lesions=exam.woman.lesions, times_s=TIMES_S, grid=grid)
    images = one_breast.datasets(layout=Layout.ENHANCED)
    mri = measured(images + right.datasets(layout=Layout.ENHANCED, series_number=9))
    assert off_mm(mri.breasts[Side.LEFT].regions[0], exam, 0) < 2
    assert off_mm(mri.breasts[Side.RIGHT].regions[0], exam, 1) < 2
    assert mri.notes == ()


def test_an_abbreviated_exam_has_regions_without_washout(one_breast):
    mri = of(replace(one_breast, phases=one_breast.phases[:2]))
    [region] = mri.breasts[Side.LEFT].regions
    assert region.curve is None
    assert "washout was not assessed" in " ".join(mri.notes)
    assert not channels(mri.breasts[Side.LEFT].dynamic)[2].any()


def test_without_times_there_are_regions_and_no_rates(one_breast):
    [breast] = measured(one_breast.datasets(clock=Clock.NONE)).breasts.values()
    assert off_mm(breast.regions[0], one_breast) < 2
    with pytest.raises(NotScored, match="times are not recorded"):
        channels(breast.dynamic)


def test_the_intensity_scale_changes_nothing(one_breast):
    scaled = replace(one_breast, phases=tuple(phase * 32 for phase in one_breast.phases))
    [[usual], [region]] = (of(exam).breasts[Side.LEFT].regions for exam in (one_breast, scaled))
    assert region.centre_lps_mm == pytest.approx(usual.centre_lps_mm, abs=0.1)
    assert region.enhancement_pct == pytest.approx(usual.enhancement_pct, abs=0.5)


def test_the_channels_are_the_papers(mri):
    dynamic = mri.breasts[Side.LEFT].dynamic
    pre, first, last = np.array(dynamic.phases) / np.percentile(dynamic.phases[0], 95)
    expected = [first / 40, (first - pre) / 90 / 0.3, (last - first) / 180 / 0.12]
    np.testing.assert_allclose(channels(dynamic), expected, atol=1e-6)


@pytest.mark.parametrize("fat_saturated", [True, False])
def test_fat_saturation_is_read_from_the_pixels(fat_saturated):
    exam = scan(5, times_s=TIMES_S, grid=LEFT_BREAST, fat_saturated=fat_saturated)
    [breast] = of(replace(exam, fat_saturated=False)).breasts.values()
    assert breast.dynamic.fat_saturated is fat_saturated
    assert off_mm(breast.regions[0], exam) < 2


def test_a_mass_against_the_chest_wall_is_found():
    exam = scan(6, lesions=[Lesion(Side.LEFT, 12, place=(0, 0.05, 0.2))], times_s=TIMES_S, grid=LEFT_BREAST)
    assert off_mm(of(exam).breasts[Side.LEFT].regions[0], exam) < 2


def test_a_slab_without_the_nipple_gives_no_clock_position_and_no_volume(exam):
    above, affine = slice(18, None), exam.grid.affine.copy()
    affine[:3, 3] = exam.grid.to_lps_mm(np.array([above.start, 0, 0]))
    phases = tuple(phase[above] for phase in exam.phases)
    mri = of(replace(exam, phases=phases, grid=Grid(phases[0].shape, affine)))
    breast = mri.breasts[Side.LEFT]
    assert breast.regions[0].clock_position is breast.fibroglandular_volume_ml is None
    assert "cuts through both breasts" in " ".join(mri.notes)


@pytest.mark.parametrize("said", ["L", "R", ""])
def test_a_breast_in_the_middle_of_the_table_takes_its_side_from_the_header(one_breast, said):
    shift = np.eye(4)
    shift[0, 3] = -one_breast.woman.offset_mm
    images = changed(placed(one_breast, shift).datasets(layout=Layout.ENHANCED), Laterality=said)
    if said:
        assert [side.letter for side in measured(images).breasts] == [said]
    else:
        with pytest.raises(Refusal, match="settles which it is"):
            measured(images)


def test_a_prone_exam_recorded_as_supine_is_refused(exam, one_breast):
    for each in (exam, one_breast):
        turned = placed(each, np.diag([-1, -1, 1, 1])).datasets(layout=Layout.ENHANCED)
        with pytest.raises(Refusal, match="point backwards") as raised:
            measured(changed(turned, PatientPosition="FFS"))
        assert raised.value.reason is Reason.BAD_GEOMETRY


def test_a_supine_exam_whose_orientation_is_right_is_measured(one_breast):
    images = changed(one_breast.datasets(layout=Layout.ENHANCED), PatientPosition="HFS")
    assert off_mm(measured(images).breasts[Side.LEFT].regions[0], one_breast) < 2


@pytest.mark.parametrize("level", [0, 100])
def test_blank_images_are_refused(one_breast, level):
    with pytest.raises(Refusal):
        of(replace(one_breast, phases=tuple(np.full_like(phase, level) for phase in one_breast.phases)))
