from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from engine.mri.findings import Plane
from engine.reports import colours, wording
from engine.reports.options import ResultKind
from engine.reports.summary import anatomy, charts, layout, lettering, page
from engine.reports.summary.projection import BORDER, Viewpoint, mips
from engine.risk.estimate import Figure
from engine.terms import Side
from tests.engine.reports import samples
from training.phantoms import mammography, mri

BOTH = pytest.mark.parametrize("findings", [samples.scored_mammogram, samples.scored_mri])


def lines_of(block):
    return [(x, y, piece) for x, y, piece in block.pieces if isinstance(piece, layout.Line)]


def text_of(findings):
    return " ".join(line.text for _, _, line in lines_of(page.compose(findings, samples.EDITION)))


def marked(image):
    return (np.asarray(image.convert("RGB")) == colours.FINDING).all(axis=-1)


@BOTH
def test_the_page_says_all_that_the_impression_says(findings):
    research = replace(findings(), research=True)
    words = set(text_of(research).replace(":", "").replace(".", "").split())
    said = set(" ".join(wording.impression(research)).replace(":", "").replace(".", "").split())
    assert said - words <= {"Region"}
    assert "Not a certified medical device." in text_of(research)


@BOTH
def test_no_text_runs_off_the_page_or_over_other_text(findings):
    notes = tuple(f"Remark {n} is a long one." for n in range(300))
    crowded = samples.with_header(
        replace(findings(), notes=notes, research=True), PatientName="W" * 30 + "^" + "M" * 30
    )
    block = page.compose(crowded, samples.EDITION)
    boxes = [(x, y, x + line.width, y + line.style.size) for x, y, line in lines_of(block)]
    assert max(box[2] for box in boxes) <= layout.WIDTH
    for index, (left, top, right, bottom) in enumerate(boxes):
        assert not any(left < b[2] and b[0] < right and top < b[3] and b[1] < bottom for b in boxes[:index])
    assert "The report has the rest." in text_of(crowded)


def test_her_right_breast_hangs_on_the_readers_left_with_the_chest_wall_in_the_middle():
    right_cc = samples.examine(mammography.mammogram(3, density=0.4)[:1])
    block = page.compose(right_cc, samples.EDITION)
    labels = {line.text: (x, y) for x, y, line in lines_of(block)}
    ((x, y, view),) = [(x, y, p) for x, y, p in block.pieces if getattr(p, "mode", "") == "P"]
    assert labels["R CC"][0] <= x < x + view.width < labels["L CC"][0]
    assert labels["R MLO"][1] < labels["R CC"][1] <= y
    tissue = np.asarray(view.convert("L")) > 10
    assert tissue[:, -10:].sum() > 2 * tissue[:, :10].sum()
    assert marked(view).any()
    assert text_of(right_cc).count("missing") >= 3
    assert samples.objects(right_cc, ResultKind.SUMMARY)[0].ImageLaterality == "R"


@given(st.sampled_from(Plane), st.sets(st.integers(0, 2)), st.floats(-25, 25))
def test_a_projection_is_turned_the_same_way_however_the_slices_were_stored(plane, flipped, tilt_deg):
    grid = mri.field_of_view(plane, (8.0, 8.0, 8.0), tilt_deg=tilt_deg, flipped=tuple(flipped))
    leftward, backward, upward = np.moveaxis(
        grid.to_lps_mm(np.moveaxis(np.indices(grid.shape), 0, -1)), -1, 0
    )
    for seen, down, across in ((Plane.AXIAL, backward, leftward), (Plane.SAGITTAL, -upward, backward)):
        viewpoint = Viewpoint.of(grid, seen)
        assert (np.diff(viewpoint.project(down), axis=0) > 5).all()
        assert (np.diff(viewpoint.project(across), axis=1) > 5).all()


def test_a_regions_marker_surrounds_its_enhancement_in_both_projections():
    breast = samples.breast_mri().mri.breasts[Side.LEFT]
    for mip in mips(replace(breast, regions=breast.regions[:1])):
        image = mip.draw(float(mip.values.max()), pixels_per_mm=3)
        rows, columns = np.nonzero(marked(image))
        size = np.array([image.height, image.width]) - 2 * BORDER
        brightest = (
            np.array(np.unravel_index(mip.values.argmax(), mip.values.shape)) + 0.5
        ) / mip.values.shape
        assert rows.min() < BORDER + brightest[0] * size[0] < rows.max()
        assert columns.min() < BORDER + brightest[1] * size[1] < columns.max()
        assert np.ptp(columns) < 3 * 40


def test_the_names_of_a_region_and_of_one_inside_it_cannot_be_mixed_up():
    frames = {"L1": np.array([100, 100, 260, 260]), "L2": np.array([165, 110, 195, 140])}
    centres = anatomy.label_centres(frames, np.empty((0, 2)), (400, 400))
    assert np.linalg.norm(centres["L1"] - (180, 125)) > 80
    assert ((centres["L2"] > 120) & (centres["L2"] < 240)).all()


def test_one_dot_is_lit_for_each_woman_in_a_thousand():
    def lit(risk):
        crowd = charts.thousand_women(Figure(value=risk, range=None, average=None, method=""))
        return marked(layout.render(crowd)).sum()

    assert lit(0.0214) == 21 * lit(0.001) > 0


def test_an_outline_is_brighter_than_any_tissue_in_greyscale():
    block = page.compose(samples.mammogram(), samples.EDITION)
    view = next(piece for _, _, piece in block.pieces if getattr(piece, "mode", "") == "P")
    grey = np.asarray(view.convert("L"))
    assert grey[marked(view)].min() > grey[~marked(view)].max() + 20


@pytest.mark.parametrize(
    ("name", "drawn"),
    [
        ("Müller^Søs^Ann^Dr", "Müller, Søs Ann"),
        ("Иванова^Анна", "Иванова, Анна"),
        ("Yamada^Hanako=山田^花子", "Yamada, Hanako"),
        ("山田^花子", ""),
        ("Smith^花子", ""),
        ("M\ufffdller^Ann", ""),
        ("قباني^لنزار", ""),
        ("שרון^דבורה", ""),
        ("देवी^सीता", ""),
    ],
)
def test_a_name_is_drawn_right_or_not_at_all(name, drawn):
    assert lettering.person_name(name) == drawn


def test_a_word_that_cannot_be_drawn_is_marked_and_accents_are_composed():
    assert lettering.words("5 造影 Nguye\u0302\u0303n") == ["5", "[…]", "Nguyễn"]


@pytest.mark.parametrize("style", [layout.VALUE, layout.NOTE])
def test_words_set_one_by_one_give_the_line_that_pillow_sets(style):
    text = "Nguyễn, j 21 in 1,000 (average 17%)"
    ours = layout.render(layout.paragraph(text, style, layout.WIDTH))
    whole = Image.new("RGB", ours.size)
    ImageDraw.Draw(whole).text((50, 50), text, style.colour, lettering.font(style.size, style.bold))
    assert ours.crop(ours.getbbox()) == whole.crop(whole.getbbox())


@BOTH
def test_the_object_carries_the_page(findings):
    (dataset,) = samples.objects(findings(), ResultKind.SUMMARY)
    assert dataset.ImageLaterality == "B"
    assert dataset.BurnedInAnnotation == "YES"
    assert (dataset.pixel_array == colours.FINDING).all(axis=-1).sum() > 5000
