"""Real studies go through the node into Orthanc, and are looked at in OHIF.

Each test leaves its screenshot in its temporary folder: pass --basetemp to see them.
"""

import json
import re

import numpy as np
import pydicom
import pytest
from scipy import ndimage

from tests.engine.reports import samples
from tests.system.programs import Network, Orthanc, Serve, storescu, wait_for
from tests.viewer import ohif
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

pytestmark = [pytest.mark.slow, pytest.mark.needs("Orthanc", "chromium", "npm", "dcmdump", "ip")]
MRIS = {"axial": ("duke-153", "duke-153-slab"), "sagittal": ("nact-pilot", "ucsf-br-06")}


@pytest.fixture(scope="module")
def studies(real_mammograms, real_mris, tmp_path_factory):
    phantoms = {"awkward": awkward_views(), "implant": mammogram(4)}
    for view in phantoms["implant"]:
        view.BreastImplantPresent = "YES"
    return {
        "mammogram": real_mammograms / "nyu-density",
        **{plane: real_mris / name for plane, (_, name) in MRIS.items()},
        **{name: write(views, tmp_path_factory.mktemp(name))[0].parent for name, views in phantoms.items()},
    }


def awkward_views():
    """One series, no pixel spacing, and bits for an odd number of bytes: each has made OHIF lose a SEG."""
    views = mammogram(3, density=0.4, spacing_mm=1.0)
    for number, view in enumerate(views, 1):
        view.SeriesInstanceUID, view.SeriesNumber, view.InstanceNumber = views[0].SeriesInstanceUID, 1, number
        del view.ImagerPixelSpacing
        pixels = np.pad(view.pixel_array, [(0, 1 - length % 2) for length in view.pixel_array.shape], "edge")
        while pixels.size % 16 not in range(1, 8):
            pixels = pixels[:-2]
        (view.Rows, view.Columns), view.PixelData = pixels.shape, pixels.tobytes()
    return views


@pytest.fixture(scope="module")
def clinic(studies, tmp_path_factory):
    pytest.importorskip("playwright")
    files, folder = ohif.ohif_files(), tmp_path_factory.mktemp("clinic")
    with Network(), Orthanc(folder / "pacs") as pacs:
        with Serve(folder / "node", "--send-to", pacs.address) as node:
            storescu(node.port, *studies.values())
            storescu(pacs.port, *studies.values())
            node.wait_until_done(len(studies))
        with ohif.viewer(files, pacs) as viewer:
            yield pacs, viewer


@pytest.fixture
def show(clinic, studies, tmp_path):
    """Opens one of a study's results, and gives the viewer, the result and the study's objects by UID."""
    pacs, viewer = clinic

    def opened(study, title):
        uid = pydicom.dcmread(next(studies[study].rglob("*.dcm"))).StudyInstanceUID
        objects = {dataset.SOPInstanceUID: dataset for dataset in pacs.datasets(uid)}
        series = [d for d in objects.values() if d.get("SeriesDescription", "").startswith(title)]
        if uid not in viewer.page.url:
            viewer.open(uid)
        viewer.show(series[0].SeriesInstanceUID)
        return viewer, max(series, key=lambda dataset: dataset.InstanceNumber), objects

    yield opened
    viewer.page.screenshot(path=tmp_path / "screen.png")


def is_yellow(pixels):
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    return (red - blue > 40) & (green - blue > 30) & (red >= green)


def is_green(pixels):
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    return green - np.maximum(red, blue) > 100


def painted(viewer, is_coloured, image_uids, least=100):
    """Up to 500 of the image's (row, column) that are painted, once one of these images is shown so."""

    def points():
        viewer.page.wait_for_timeout(1000)
        found = np.argwhere(is_coloured(viewer.pane())) if viewer.image_uid() in image_uids else []
        return len(found) >= least and found[:: len(found) // 500 + 1].tolist()

    return tuple(viewer.to_image(wait_for(points, "the viewer to paint")).round().astype(int).T)


def sources(result):
    return {found.value for found in result.iterall() if found.keyword == "ReferencedSOPInstanceUID"}


@pytest.mark.parametrize("study", ["mammogram", "awkward"])
def test_the_seg_covers_the_bright_tissue_of_the_view_that_it_names(show, study):
    viewer, segmentation, objects = show(study, "Dense tissue")
    points = painted(viewer, is_yellow, sources(segmentation))
    view = objects[viewer.image_uid()]
    assert f" {view.ImageLaterality} {view.ViewPosition}" in segmentation.SegmentSequence[0].SegmentLabel
    assert ndimage.maximum_filter(segmentation.pixel_array, view.Rows // 50)[points].mean() > 0.98
    pixels = view.pixel_array
    assert np.median(pixels[points]) > np.percentile(pixels[pixels > 0.1 * pixels.max()], 55)


def test_the_report_of_a_mammogram_reads_as_text(show):
    assert_reads(*show("mammogram", "Report")[:2], "Density", "Percent Fibroglandular Tissue", "%")


def test_the_outline_on_a_mammogram_draws_with_its_density(show):
    assert_draws(*show("mammogram", "Outlines")[:2], "Density", "%")


def test_the_summary_of_a_mammogram_is_shown(show):
    assert_shown(*show("mammogram", "Summary")[:2])


def test_a_refusal_reads_as_text(show):
    viewer, report, _ = show("implant", "Not assessed")
    pane = viewer.page.locator("[data-cy=viewport-pane]")
    pane.get_by_text("Impression:").wait_for()
    assert "implant" in samples.paragraph(report, "Impression") in pane.inner_text()


@pytest.mark.parametrize("plane", ["sagittal", "axial"])
def test_the_seg_covers_the_known_cancer_on_the_image_that_the_report_names(show, shared, plane):
    """The sagittal exam has all its phases in one series."""
    folder, name = MRIS[plane]
    truths = json.loads((shared / "mri" / folder / "truth.json").read_text())["studies"]
    lesion = next(truth["lesion"] for truth in truths if truth["archive"].startswith(name))
    viewer, segmentation, objects = show(plane, "Regions")
    image = named_image(objects, f"Region {lesion['side']}1")
    viewer.page.click("[data-cy=yes-hydrate-btn]")
    painted(viewer, is_yellow, sources(segmentation), least=1)
    viewer.scroll_to(image.SOPInstanceUID)
    points = np.column_stack(painted(viewer, is_yellow, {image.SOPInstanceUID}))
    steps_mm = np.reshape(image.ImageOrientationPatient, (2, 3))[::-1] * np.c_[image.PixelSpacing]
    places_mm = np.array(image.ImagePositionPatient) + points @ steps_mm
    inside = (places_mm >= lesion["box_min_lps_mm"]) & (places_mm <= lesion["box_max_lps_mm"])
    assert inside.all(axis=1).mean() > 0.6
    assert ("L" if np.median(places_mm[:, 0]) > 0 else "R") == lesion["side"]


def named_image(objects, region):
    (report,) = (d for d in objects.values() if d.get("SeriesDescription", "").startswith("Report"))
    place = re.search(rf"{region}: .* Series (\d+), image (\d+)\.", samples.paragraph(report, "Impression"))
    (image,) = (d for d in objects.values() if (str(d.SeriesNumber), str(d.InstanceNumber)) == place.groups())
    return image


def test_the_report_of_an_mri_reads_as_text(show):
    assert_reads(*show("axial", "Report")[:2], "Region R1", "Long axis", "mm")


def test_the_outline_on_an_mri_draws_with_its_size(show):
    assert_draws(*show("axial", "Outlines")[:2], "Long axis", "mm")


def test_the_summary_of_an_mri_is_shown(show):
    assert_shown(*show("axial", "Summary")[:2])


def assert_reads(viewer, report, group, name, unit):
    pane = viewer.page.locator("[data-cy=viewport-pane]")
    pane.get_by_text("Impression:").wait_for()
    number = samples.groups(report)[group][name].MeasuredValueSequence[0].NumericValue
    assert f"{name}: {number} {unit}" in pane.inner_text()
    assert samples.paragraph(report, "Impression").splitlines()[0] in pane.inner_text()
    assert (viewer.pane().min(axis=-1) > 200).mean() > 0.005


def assert_draws(viewer, regions, name, unit):
    first = next(iter(samples.groups(regions).values()))
    points = np.column_stack(painted(viewer, is_green, sources(first["Image Region"])))
    outline = np.reshape(first["Image Region"].GraphicData, (-1, 2))[:, ::-1]
    nearest = np.linalg.norm(outline[:, None] - points, axis=-1).min(axis=1)
    assert np.median(nearest) < 0.05 * np.ptp(outline, axis=0).max() + 2
    label = f"{name}: {first[name].MeasuredValueSequence[0].NumericValue:.2f} {unit}"
    assert label in viewer.page.locator("[data-cy=viewport-pane]").text_content()


def assert_shown(viewer, summary):
    points = painted(viewer, is_yellow, {summary.SOPInstanceUID})
    assert ndimage.maximum_filter(is_yellow(summary.pixel_array), 7)[points].mean() > 0.95
