import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from engine.errors import Reason, Refusal
from engine.mammography.pixels import read_raw
from engine.mammography.placement import Placement
from engine.mammography.reading import read_views
from engine.options import Options
from tests.engine.mammography.exams import (
    L_CC,
    L_MLO,
    R_CC,
    R_MLO,
    WAYS,
    another,
    edit,
    phantom,
    study_of,
    with_pixels,
)

RANDOM = np.random.default_rng(0)
SHAPE = (150, 118)
NOT_BREASTS = {
    "blank": np.zeros(SHAPE),
    "constant": np.full(SHAPE, 2000),
    "uniform noise": RANDOM.integers(4096, size=SHAPE),
    "faint noise": RANDOM.normal(500, 5, SHAPE),
    "clouds": 2000 + 6000 * ndimage.gaussian_filter(RANDOM.normal(size=SHAPE), 4),
    "a ramp": np.tile(np.linspace(4000, 0, SHAPE[1]), (SHAPE[0], 1)),
    "a test block": np.pad(RANDOM.normal(2000, 50, (60, 50)), ((45, 45), (0, 68))),
    "a silhouette": 2000 * (phantom()[L_CC].pixel_array > 0),
    "a negative": 4095 - phantom()[L_CC].pixel_array,
}


@pytest.fixture
def read(tmp_path):
    return lambda images, **more: read_views(study_of(images, tmp_path), Options(), **more)


@pytest.fixture(scope="module")
def fine(tmp_path_factory):
    """Fine enough to be reduced, by a factor that is not whole."""
    images = phantom(spacing_mm=0.22)[L_CC : R_MLO + 1]
    return images, read_views(study_of(images, tmp_path_factory.mktemp("fine")), Options())


def names(reading):
    return [view.name for view in reading.views]


def reasons(result):
    return {entry.sop_instance_uid: entry.reason for entry in result.left_out}


def refusal(read, images):
    with pytest.raises(Refusal) as raised:
        read(images)
    return raised.value


@pytest.mark.parametrize("way", WAYS)
def test_an_equivalent_file_gives_the_same_view_on_its_own_pixels(read, fine, way):
    originals, expected = fine
    images = [WAYS[way](another(image)) for image in originals]
    reading = read(images)
    assert names(reading) == names(expected)
    for view, same, original in zip(reading.views, expected.views, originals, strict=True):
        assert view.spacing_mm == 0.255
        np.testing.assert_array_equal(view.breast, same.breast)
        np.testing.assert_allclose(view.image, same.image, atol=1e-3)
        if way.startswith(("mirrored", "upside", "rotated", "larger")):
            mask = with_pixels(another(original), same.placement.mask_to_stored(same.breast))
            np.testing.assert_array_equal(
                view.placement.mask_to_stored(view.breast), WAYS[way](mask).pixel_array
            )


def test_the_mask_returns_to_the_breast_and_leaves_the_label_out(fine):
    for image, view in zip(fine[0], fine[1].views, strict=True):
        parts = ndimage.label(image.pixel_array > 0)[0]
        truth = parts == 1 + np.bincount(parts.ravel())[1:].argmax()
        assert parts.max() > 1
        assert (view.placement.mask_to_stored(view.breast) != truth).sum() < 0.005 * truth.sum()


@given(st.tuples(*[st.booleans()] * 3), st.floats(1, 4), st.integers(0, 5), st.integers(0, 4))
def test_a_point_and_its_mask_return_to_the_same_stored_pixel(turn, scale, row, column):
    turned = dict(zip(("flip_rows", "flip_columns", "transposed"), turn, strict=True))
    placement = Placement(stored_shape=(40, 31), scale=(scale, 2.5), origin=(3, 7), **turned)
    mask = np.zeros((7, 6), bool)
    mask[row, column] = True
    centre = np.argwhere(placement.mask_to_stored(mask)).mean(axis=0)
    np.testing.assert_allclose(placement.points_to_stored(np.array([[row, column]]))[0], centre, atol=0.5001)


def test_a_paddles_edge_that_touches_the_breast_is_not_breast(read):
    image = phantom(spacing_mm=1.0)[L_CC]
    pixels = image.pixel_array.copy()
    pixels[10:12, :200] = pixels[10:80, :2] = 4000
    [view] = read([with_pixels(image, pixels)]).views
    assert not view.placement.mask_to_stored(view.breast)[:25].any()


def test_the_air_within_a_bright_frame_is_not_breast(read):
    image = phantom(spacing_mm=1.0)[L_CC]
    [plain] = read([image]).views
    [view] = read([with_pixels(image, np.pad(image.pixel_array, 2, constant_values=4095))]).views
    assert view.breast.sum() == pytest.approx(plain.breast.sum(), rel=0.04)


def test_a_grey_film_inside_a_black_border_is_masked_at_the_skin(read):
    image = phantom(spacing_mm=1.0)[L_CC]
    [plain] = read([image]).views
    film = 0.8 * image.pixel_array + np.random.default_rng(1).normal(500, 12, image.pixel_array.shape)
    reading = read([with_pixels(image, np.pad(film, 40), ConversionType="DF")])
    assert reading.views[0].breast.sum() == pytest.approx(plain.breast.sum(), rel=0.03)
    assert "The images are digitised film." in reading.notes


def test_coarse_pixels_are_not_enlarged(read):
    assert {(view.spacing_mm, view.placement.scale) for view in read(phantom()).views} == {(2.0, (1, 1))}


def test_oblong_pixels_become_square(read):
    image = phantom(spacing_mm=1.0)[L_CC]
    [square] = read([image]).views
    [view] = read([with_pixels(image, image.pixel_array[::2], ImagerPixelSpacing=[2, 1])]).views
    assert view.spacing_mm == 2
    assert 4 * view.breast.sum() == pytest.approx(square.breast.sum(), rel=0.03)


@pytest.mark.parametrize("source", ["ImagerPixelSpacing", "PixelSpacing", "NominalScannedPixelSpacing"])
def test_the_source_of_the_spacing_is_named(read, source):
    images = [edit(edit(image, ImagerPixelSpacing=[0, 0]), **{source: [2, 2]}) for image in phantom()]
    assert read(images).notes == (f"Pixel spacing is from {source}.",)


def test_a_retake_is_used_and_the_earlier_image_listed(read):
    images = phantom()
    retake = another(images[L_CC], AcquisitionTime="120000")
    reading = read([retake, *images])
    assert reading.views[L_CC].instance.uid == retake.SOPInstanceUID
    assert reasons(reading) == {images[L_CC].SOPInstanceUID: "Retaken: a later L CC image was used."}


def test_a_blank_retake_gives_way_to_the_earlier_image(read):
    images = phantom()
    blank = with_pixels(another(images[L_CC], AcquisitionTime="120000"), NOT_BREASTS["blank"])
    reading = read([*images, blank])
    assert reading.views[L_CC].instance.uid == images[L_CC].SOPInstanceUID
    assert list(reasons(reading)) == [blank.SOPInstanceUID]


def tiles(image, cut):
    """Two overlapping parts, in the order that they were taken."""
    pixels = image.pixel_array
    parts = {
        "across": (pixels[:, :36], pixels[:, 30:]),
        "down": (pixels[:85], pixels[70:]),
    }[cut]
    return [with_pixels(another(image, InstanceNumber=number), part) for number, part in enumerate(parts)]


@pytest.mark.parametrize("view", [L_CC, L_MLO])
@pytest.mark.parametrize("cut", ["across", "down"])
def test_unmarked_tiles_are_not_taken_for_a_retake(read, view, cut):
    images = phantom()
    parts = tiles(images.pop(view), cut)
    assert refusal(read, parts).reason is Reason.TILED
    reading = read(images + parts)
    assert len(reading.views) == 3
    assert any("tiles" in note for note in reading.notes)


def test_a_whole_retake_of_a_breast_that_was_cut_off_is_used(read):
    image = phantom()[L_CC]
    assert read([tiles(image, "across")[0], image]).views[0].instance.uid == image.SOPInstanceUID


def test_both_kinds_of_each_view_make_one_reading(read):
    raw = [another(image) for image in phantom("raw")]
    reading = read(raw + phantom())
    assert [view.raw for view in reading.views] == [None] * 4
    assert reasons(reading)[raw[R_CC].SOPInstanceUID] == "For Processing copy of the R CC view."


@pytest.mark.parametrize("relationship", ["LIN", "LOG"])
@pytest.mark.parametrize("sign", [1, -1])
def test_raw_values_are_made_linear_in_exposure(read, relationship, sign):
    image = phantom("raw")[L_CC]
    linear, [plain] = image.pixel_array, read([image]).views
    stored = linear if relationship == "LIN" else np.rint(16383 * (1 + np.log10(linear / 16383) / 4))
    image = with_pixels(another(image), stored if sign > 0 else 16383 - stored)
    [view] = read(
        [edit(image, PixelIntensityRelationship=relationship, PixelIntensityRelationshipSign=sign)]
    ).views
    np.testing.assert_allclose(view.raw / view.raw.max(), plain.raw / plain.raw.max(), rtol=2e-3)
    assert view.device.endswith("(raw)")


def test_a_raw_image_is_read_at_its_own_size_and_orientation(tmp_path):
    image = phantom("raw")[R_MLO]
    found = read_raw(study_of([image], tmp_path).instances[0], Options())
    np.testing.assert_array_equal(found.raw, image.pixel_array)
    assert (found.breast[75, -1], found.breast[75, 0], found.spacing_mm) == (True, False, 2)


def test_one_view_of_one_breast_is_read_and_that_is_stated(read):
    reading = read([phantom()[R_MLO]])
    assert names(reading) == ["R MLO"]
    assert reading.notes[0].endswith("R CC, L CC, L MLO.")
    assert reading.notes[1] == "Only the right breast was assessed."


@pytest.mark.parametrize("view", [R_CC, R_MLO])
@pytest.mark.parametrize(
    "orientation", [{}, {"PatientOrientation": None}, {"PatientOrientation": ["A", "FR"]}]
)
def test_a_right_breast_marked_left_is_left_out(read, view, orientation):
    images = phantom()
    wrong = edit(images[view], ImageLaterality="L", AcquisitionTime="120000", **orientation)
    reading = read(images)
    assert [each.instance.uid for each in reading.views] == [
        i.SOPInstanceUID for i in images if i is not wrong
    ]
    assert list(reasons(reading)) == [wrong.SOPInstanceUID]


@pytest.mark.parametrize("kind", NOT_BREASTS)
def test_an_image_that_shows_no_breast_is_not_assessed(read, kind):
    refused = refusal(read, [with_pixels(phantom()[L_CC], NOT_BREASTS[kind])])
    assert (refused.reason, len(refused.left_out)) == (Reason.NO_BREAST_FOUND, 1)


def test_a_damaged_view_is_left_out_and_alone_it_is_refused(read):
    images = phantom()
    images[L_CC].PixelData = images[L_CC].PixelData[:9000]
    assert names(read(images)) == ["R CC", "R MLO", "L MLO"]
    assert refusal(read, [images[L_CC]]).reason is Reason.UNREADABLE
