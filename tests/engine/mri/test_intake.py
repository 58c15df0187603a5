"""Which phases are taken from a study, however it is stored, and why some studies are refused."""

import copy
import csv
import lzma
from dataclasses import replace

import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.fileset import FileSet

from engine.errors import Reason, Refusal
from engine.mri import sequences
from engine.mri.contrast import capped_times_s
from engine.mri.findings import Grid, Plane
from engine.mri.intake import confirm, select
from engine.options import Options
from engine.study import read_studies
from engine.terms import Side
from tests.engine.mri.storing import (
    WAYS,
    WAYS_WITHOUT_TIMES,
    another_series,
    changed,
    in_one_series,
    series,
    shuffled,
    study_of,
)
from training.phantoms.identity import write
from training.phantoms.mri import Clock, Layout, Lesion, field_of_view, scan

SLICES = 8
SLAB = field_of_view(spacing_mm=(6, 4, 4), shape=(SLICES, 42, 70))


@pytest.fixture(scope="module")
def exam():
    return scan(1, grid=SLAB)


@pytest.fixture
def take_in(tmp_path):
    def take_in(images):
        study = study_of(images, tmp_path)
        [dynamic] = select(study, Options()).dynamics
        return confirm(dynamic, study)

    return take_in


@pytest.fixture
def refusal(take_in):
    def refusal(images):
        with pytest.raises(Refusal) as raised:
            take_in(images)
        return raised.value

    return refusal


def without(images, *numbers):
    return [image for index, image in enumerate(images) if index not in numbers]


def phase(number):
    return range(number * SLICES, (number + 1) * SLICES)


@pytest.mark.parametrize("way", [*WAYS, *WAYS_WITHOUT_TIMES])
def test_every_way_of_storing_gives_the_same_voxels_places_and_times(exam, take_in, way):
    found = take_in((WAYS | WAYS_WITHOUT_TIMES)[way](exam))
    np.testing.assert_array_equal(found.volumes, exam.phases)
    np.testing.assert_allclose(found.view.source.affine, exam.grid.affine, atol=0.011)
    assert capped_times_s(found.phases) == (pytest.approx(exam.times_s) if way in WAYS else None)


def test_other_series_are_left_out_by_name(exam, tmp_path):
    study = study_of(WAYS["among other series"](exam), tmp_path)
    reasons = select(study, Options()).reasons
    assert {i.header.SeriesNumber: reasons[i.uid] for i in study.instances if i.uid in reasons} == {
        1: "a localizer",
        2: "not T1-weighted",
        3: "a diffusion image",
        100: "a subtraction",
        101: "a projection or reformat",
        **dict.fromkeys((102, 103, 104), "not an MR image"),
    }


def test_a_dicomdir_alongside_changes_nothing(exam, tmp_path):
    FileSet().write(tmp_path)
    write(exam.datasets(), tmp_path / "images")
    [study] = read_studies([tmp_path])
    assert (tmp_path / "DICOMDIR").is_file()
    assert len(select(study, Options()).dynamics[0].phases) == 4


def test_a_subtraction_under_a_phases_own_header_is_known_by_its_pixels(exam, take_in):
    images, gains = exam.datasets(), iter((exam.phases[1].astype(int) - exam.phases[0]).clip(0))
    extra = another_series(series(images, 6), 9, lambda _: next(gains), AcquisitionTime="090600")
    np.testing.assert_array_equal(take_in(images + extra).volumes, exam.phases)


def test_of_a_dixon_sequence_the_water_images_are_used(exam, take_in):
    water = changed(in_one_series(exam), ImageType=["DERIVED", "PRIMARY", "DIXON", "WATER"])
    fat = another_series(water, 4, lambda p: p // 3, ImageType=["DERIVED", "PRIMARY", "DIXON", "FAT"])
    np.testing.assert_array_equal(take_in(fat + water).volumes, exam.phases)


def with_each_frame_twice(exam, second_type):
    [image], kind = exam.datasets(layout=Layout.ENHANCED), Dataset()
    image.PixelData += (image.pixel_array // 3).tobytes()
    kind.FrameType = [second_type, "PRIMARY", "T1", "NONE"]
    seconds = copy.deepcopy(list(image.PerFrameFunctionalGroupsSequence))
    image.PerFrameFunctionalGroupsSequence.extend(changed(seconds, MRImageFrameTypeSequence=[kind]))
    image.NumberOfFrames *= 2
    return [image]


def test_frames_of_one_object_that_share_place_and_time_are_no_copies(exam, refusal):
    """They are Dixon parts without a label, and the last of them may be the fat image."""
    assert "several images for each slice" in refusal(with_each_frame_twice(exam, "ORIGINAL")).message


def test_derived_frames_give_way_to_the_original_ones_beside_them(exam, take_in):
    np.testing.assert_array_equal(take_in(with_each_frame_twice(exam, "DERIVED")).volumes, exam.phases)


def test_an_enhanced_object_sent_twice_counts_once(exam, take_in):
    [image], [again] = (exam.datasets(layout=Layout.ENHANCED) for _ in range(2))
    again.SOPInstanceUID = uid.generate_uid()
    np.testing.assert_array_equal(take_in([image, again]).volumes, exam.phases)


def test_dixon_water_images_come_before_the_echoes_that_they_were_made_from(exam, take_in):
    water = changed(
        exam.datasets(layout=Layout.ONE_SERIES),
        ImageType=["DERIVED", "PRIMARY", "W", "W", "DERIVED"],
        SeriesDescription="dyn mDIXON",
        ScanOptions="",
    )
    echo = another_series(water, 4, lambda p: p // 3, ImageType=["ORIGINAL", "PRIMARY", "M_FFE", "M", "FFE"])
    np.testing.assert_array_equal(take_in(echo + water).volumes, exam.phases)


@pytest.mark.parametrize("gain", [0.5, 1.4, 3])
def test_a_receiver_gain_that_changed_between_series_is_evened_out(exam, take_in, gain):
    retuned = replace(exam, phases=(exam.phases[0], *(np.rint(gain * p) for p in exam.phases[1:])))
    found = take_in(retuned.datasets(layout=Layout.PRE_AND_POSTS))
    assert np.mean(found.volumes, axis=(1, 2, 3)) == pytest.approx(np.mean(exam.phases, axis=(1, 2, 3)), 0.03)


def test_of_two_pre_contrast_phases_the_later_is_used(take_in):
    exam = scan(1, grid=SLAB, times_s=(-200, 0, 90, 180))
    np.testing.assert_array_equal(take_in(exam.datasets()).volumes, exam.phases[1:])


def test_a_long_wait_for_the_injection_counts_as_one_step(exam, take_in):
    found = take_in(replace(exam, times_s=(0, 1400, 1490, 1580)).datasets())
    assert capped_times_s(found.phases) == (0, 90, 180, 270)


def test_a_fast_series_is_thinned_to_a_phase_a_minute(take_in):
    found = take_in(in_one_series(scan(1, grid=SLAB, times_s=range(-20, 150, 20))))
    assert capped_times_s(found.phases) == (0, 60, 120, 140)


def test_an_unfinished_last_phase_is_dropped(exam, take_in):
    np.testing.assert_array_equal(take_in(in_one_series(exam)[:-3]).volumes, exam.phases[:3])


@pytest.mark.parametrize("layout", [Layout.SERIES_EACH, Layout.ONE_SERIES, Layout.PRE_AND_POSTS])
@pytest.mark.parametrize(
    ("missing", "named"),
    [
        ([SLICES + 3], "Phase 2 (series"),
        ([3], "starting at slice 4"),
        (range(3, 4 * SLICES, SLICES), "a gap of 12.0 mm after slice 3"),
        (phase(2), "A phase is missing after phase 2"),
    ],
)
def test_a_gap_is_named(exam, refusal, layout, missing, named):
    found = refusal(without(exam.datasets(layout=layout), *missing))
    assert found.reason is Reason.MISSING_IMAGES
    assert named in found.message


@pytest.mark.parametrize("layout", [Layout.SERIES_EACH, Layout.ONE_SERIES])
def test_a_missing_first_post_contrast_phase_is_named(exam, refusal, layout):
    assert "missing after phase 1" in refusal(without(exam.datasets(layout=layout), *phase(1))).message


def test_a_delayed_last_phase_is_no_gap(exam, take_in):
    assert len(take_in(replace(exam, times_s=(0, 90, 180, 360)).datasets()).phases) == 4


@pytest.mark.parametrize(
    "store",
    [
        lambda exam: changed(in_one_series(exam, clock=Clock.NONE), InstanceNumber=1),
        lambda exam: changed(exam.datasets(clock=Clock.NONE), SeriesNumber=1),
        lambda exam: shuffled(in_one_series(exam, clock=Clock.NONE)),
        lambda exam: replace(exam, phases=exam.phases[::-1]).datasets(clock=Clock.NONE),
    ],
    ids=["one instance number", "one series number", "shuffled numbers", "numbers that the pixels deny"],
)
def test_without_times_or_a_confirmed_order_nothing_is_guessed(exam, refusal, store):
    found = refusal(store(exam))
    assert found.reason is Reason.PHASE_ORDER_UNKNOWN
    assert "phase order is unknown" in found.message


def test_post_contrast_phases_alone_are_refused(exam, refusal):
    assert refusal(without(exam.datasets(), *phase(0))).reason is Reason.NO_PRE_CONTRAST


@pytest.fixture(scope="module")
def marked_background():
    """A small cancer, no heart in view, and gland that goes on enhancing to the last phase."""
    grid = field_of_view(Plane.SAGITTAL, (3, 2, 2), side=Side.RIGHT, shape=(30, 50, 62))
    exam = scan(1, grid=grid, lesions=[Lesion(Side.RIGHT, 10)], times_s=(0, 90, 180, 270, 360))
    gland = exam.gland_mask & ~exam.lesion_masks[0]
    return replace(exam, phases=tuple(phase + 20 * n * gland for n, phase in enumerate(exam.phases)))


def test_slow_background_enhancement_does_not_put_off_the_arrival_of_contrast(marked_background, take_in):
    assert len(take_in(marked_background.datasets()).phases) == 5


def test_slow_background_enhancement_does_not_pass_for_the_arrival_of_contrast(marked_background, refusal):
    posts = replace(marked_background, phases=marked_background.phases[1:], times_s=(0, 90, 180, 270))
    assert refusal(posts.datasets()).reason is Reason.NO_PRE_CONTRAST


def test_one_post_contrast_series_alone_is_refused(exam, refusal):
    images = changed(series(exam.datasets(), 6), SeriesDescription="T1 post")
    assert refusal(images).reason is Reason.NO_PRE_CONTRAST


@pytest.mark.parametrize("times_s", [(0,), (-180, -90, 0)])
def test_an_exam_without_contrast_is_refused(refusal, times_s):
    assert refusal(scan(1, grid=SLAB, times_s=times_s).datasets()).reason is Reason.NO_CONTRAST


@pytest.mark.parametrize("keyword", ["PlaneOrientationSequence", "PixelMeasuresSequence"])
def test_geometry_is_never_defaulted(exam, refusal, keyword):
    [image] = exam.datasets(layout=Layout.ENHANCED)
    delattr(image.SharedFunctionalGroupsSequence[0], keyword)
    assert refusal([image]).reason is Reason.BAD_GEOMETRY


def test_a_series_past_the_limit_is_refused_from_its_headers(exam, tmp_path):
    study = study_of(changed(exam.datasets(), Rows=6000, Columns=6000), tmp_path)
    with pytest.raises(Refusal, match="too large: 1,152,000,000 voxels"):
        select(study, Options())


def test_a_truncated_image_is_refused(exam, refusal):
    images = exam.datasets()
    images[10].PixelData = images[10].PixelData[:100]
    assert refusal(images).reason is Reason.UNREADABLE


@pytest.mark.parametrize(
    "header",
    [
        {"BodyPartExamined": "LIVER"},
        {"BodyPartExamined": "PELVIS", "StudyDescription": "mpMRI prostate"},
        {"BodyPartExamined": "", "StudyDescription": "MR BRAIN W/WO"},
        {"BodyPartExamined": "", "SOPClassUID": uid.CTImageStorage},
    ],
)
def test_another_organ_is_no_breast_study(exam, refusal, header):
    images = changed(exam.datasets(), PatientPosition="HFS", **header)
    assert refusal(images).reason is Reason.NOT_A_BREAST_STUDY


def test_a_prone_breast_exam_under_a_borrowed_body_part_is_assessed(exam, take_in):
    images = changed(exam.datasets(), BodyPartExamined="HEART", StudyDescription="MRI breast bilateral")
    assert len(take_in(changed(images, PatientPosition="FFP")).phases) == 4


@pytest.mark.parametrize(
    ("header", "implant"),
    [
        ({"SeriesDescription": "ax STIR silicone only"}, True),
        ({"StudyDescription": "MRI BREAST W/WO WITH IMPLANTS"}, True),
        ({"StudyDescription": "MRI BREAST W/O AND W/ CONTRAST, IMPLANT"}, True),
        ({"StudyDescription": "MRI BREAST W/O IMPLANTS"}, False),
        ({"StudyDescription": "Breast^Non-implant"}, False),
    ],
)
def test_an_implant_is_known_by_the_descriptions(header, implant):
    assert sequences.says_implant(*changed([Dataset()], **header)) is implant


def test_when_no_header_names_the_organ_the_pixels_show_breasts(exam, take_in):
    assert len(take_in(changed(exam.datasets(), BodyPartExamined="")).phases) == 4


def test_when_no_header_names_the_organ_a_round_body_is_no_breast_study(exam, refusal):
    x, y, _ = np.moveaxis(SLAB.to_lps_mm(np.moveaxis(np.indices(SLAB.shape), 0, -1)), -1, 0)
    body = (x / 130) ** 2 + (y / 70) ** 2 < 1
    abdomen = replace(exam, phases=tuple(10 + body * signal for signal in (200, 400, 380, 350)))
    assert refusal(changed(abdomen.datasets(), BodyPartExamined="")).reason is Reason.NOT_A_BREAST_STUDY


def test_a_sagittal_series_with_a_slab_for_each_breast_gives_two_stacks(tmp_path):
    grid = field_of_view(Plane.SAGITTAL, (10, 4, 4))
    images = in_one_series(scan(1, grid=grid, times_s=(0, 90)))
    slabs = [image for image in images if abs(image.ImagePositionPatient[0]) > 25]
    dynamics = select(study_of(slabs, tmp_path), Options()).dynamics
    assert sorted(round(dynamic.grid.affine[0, 3]) for dynamic in dynamics) == [-35, 135]


def test_slices_that_do_not_stand_straight_above_each_other_are_refused(exam, refusal):
    affine = SLAB.affine.copy()
    affine[0, 0] = 3
    assert refusal(replace(exam, grid=Grid(SLAB.shape, affine)).datasets()).reason is Reason.BAD_GEOMETRY


def test_no_published_phase_is_ruled_out_by_its_description(shared):
    with lzma.open(shared / "mri/tables/tcga-brca-series-labels.csv.xz", "rt") as file:
        rows = [row for row in csv.DictReader(file) if row["label"]]
    reasons = {
        (row["label"].endswith("_sub"), sequences.why_described_as_unused(row["SeriesDescription"]))
        for row in rows
    }
    assert reasons == {(False, None), (True, "a subtraction")}
