from dataclasses import replace

import highdicom as hd
import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from engine.mri.findings import Plane
from engine.reports.options import ResultKind
from engine.terms import Side
from tests.engine.reports import samples
from tests.engine.reports.samples import dice
from training.phantoms import mammography, mri

SOURCES = {
    "axial": ({}, mri.Layout.SERIES_EACH),
    "sagittal": ({"plane": Plane.SAGITTAL}, mri.Layout.ONE_SERIES),
    "oblique": ({"tilt_deg": 15, "spacing_mm": (4.0, 2.0, 1.7)}, mri.Layout.SERIES_EACH),
    "reversed-order": ({"flipped": (0,)}, mri.Layout.SERIES_EACH),
    "multi-frame": ({}, mri.Layout.ENHANCED),
    "mirrored": ({"flipped": (2,)}, mri.Layout.SERIES_EACH),
}


def segmentations(findings, **options):
    written = samples.objects(findings, ResultKind.SEGMENTATION, **options)
    return [hd.seg.Segmentation.from_dataset(dataset) for dataset in written]


def frames_of(segmentation, number):
    """Each frame of a segment: its pixels, its functional groups and the reference to its source."""
    planes = segmentation.pixel_array.reshape(-1, segmentation.Rows, segmentation.Columns).astype(bool)
    for plane, groups in zip(planes, segmentation.PerFrameFunctionalGroupsSequence, strict=True):
        if groups.SegmentIdentificationSequence[0].ReferencedSegmentNumber == number:
            yield plane, groups, groups.DerivationImageSequence[0].SourceImageSequence[0]


@pytest.mark.parametrize("source", SOURCES)
def test_the_seg_lies_on_the_planted_lesion(source):
    geometry, layout = SOURCES[source]
    scan = mri.scan(5, grid=mri.field_of_view(side=Side.LEFT, **geometry), times_s=(0, 90, 180))
    images = scan.datasets(layout=layout)
    (segmentation,) = segmentations(samples.examine(images))
    assert segmentation.SegmentSequence[0].AnatomicRegionSequence[0].CodeMeaning == "Left breast"
    assert segmentation.FrameOfReferenceUID == images[0].FrameOfReferenceUID

    # As a viewer that follows the references finds it: on the first post-contrast phase's stored pixels.
    slices = scan.grid.shape[0]
    place = {image.SOPInstanceUID: index for index, image in enumerate(images)}
    by_reference = np.zeros(scan.grid.shape, bool)
    for plane, _, image in frames_of(segmentation, 1):
        phase, index = divmod(
            place[image.ReferencedSOPInstanceUID] + image.get("ReferencedFrameNumber", 1) - 1, slices
        )
        assert phase == 1
        by_reference[index] = plane
    assert dice(by_reference, scan.lesion_masks[0]) > 0.7

    # As a viewer that follows the geometry finds it.
    volume = segmentation.get_volume(segment_numbers=[1], combine_segments=True)
    centre_mm = volume.map_indices_to_reference(np.argwhere(volume.array)).mean(axis=0)
    assert centre_mm == pytest.approx(scan.grid.to_lps_mm(np.argwhere(by_reference)).mean(axis=0), abs=0.01)
    assert np.linalg.norm(centre_mm - scan.lesion_centres_lps_mm[0]) < 2.5


@pytest.mark.parametrize(("turn", "letters"), [(np.fliplr, "PA"), (np.flipud, "LR")])
def test_dense_tissue_follows_a_mirrored_view(turn, letters):
    view = mammography.mammogram(5, density=0.4, spacing_mm=1.0)[0]
    (upright,) = segmentations(samples.examine([view]))
    view.PixelData = turn(view.pixel_array).tobytes()
    view.PatientOrientation = [letter.replace(*letters) for letter in view.PatientOrientation]
    (mirrored,) = segmentations(samples.examine([view]))
    dense, pixels = mirrored.pixel_array.astype(bool), view.pixel_array
    assert dice(dense, turn(upright.pixel_array).astype(bool)) > 0.98
    assert pixels[dense].mean() > pixels[~dense & (pixels > 0.1 * pixels.max())].mean()


def test_each_view_has_a_seg_of_its_own_size_and_side_and_the_first_view_comes_last():
    findings = samples.mammogram()
    sources = {instance.uid: instance.header for instance in findings.used}
    written = segmentations(findings)
    assert sorted(segmentation.InstanceNumber for segmentation in written) == [1, 2, 3, 4]
    for segmentation in written:
        ((plane, _, image),) = frames_of(segmentation, 1)
        source = sources.pop(image.ReferencedSOPInstanceUID)
        assert plane.shape == (source.Rows, source.Columns)
        assert (
            segmentation.SegmentSequence[0].AnatomicRegionSequence[0].CodeMeaning[0] == source.ImageLaterality
        )
    assert not sources


def test_views_can_have_a_series_each_and_do_without_the_placeholder_orientation():
    written = segmentations(samples.mammogram(), series_per_view=True, placeholder_orientation=False)
    assert len({segmentation.SeriesInstanceUID for segmentation in written}) == 4
    assert not any("PlaneOrientationSequence" in s.SharedFunctionalGroupsSequence[0] for s in written)


def test_the_heat_map_is_a_seg_of_bands_beside_the_regions():
    findings = samples.scored_mri()
    regions, heat_map = segmentations(findings)
    assert regions.SegmentSequence[0].SegmentLabel == "Region R1"
    assert heat_map.SegmentSequence[1].SegmentLabel == "Score 0.75 to 1, right"
    bands = findings.mri_scores.breasts[Side.RIGHT].bands
    assert sum(plane.sum() for plane, _, _ in frames_of(heat_map, 2)) == (bands == 3).sum() > 0


@settings(max_examples=20)
@given(st.integers(3, 21), st.integers(3, 21), st.integers(1, 11), st.integers(0, 99))
def test_frames_of_any_size_come_back_and_fill_an_even_number_of_bytes(rows, columns, slices, seed):
    findings = samples.breast_mri()
    breast = findings.mri.breasts[Side.LEFT]
    grid = replace(breast.dynamic.grid, shape=(len(breast.dynamic.frames), rows, columns))
    mask = np.random.default_rng(seed).random((slices, rows, columns)) < 0.6
    mask[:, 0, 0] = True
    region = replace(breast.regions[0], box=np.s_[2 : 2 + slices, 0:rows, 0:columns], mask=mask)
    breast = replace(breast, dynamic=replace(breast.dynamic, grid=grid), regions=(region,))
    (dataset,) = samples.objects(
        replace(findings, mri=replace(findings.mri, breasts={Side.LEFT: breast})), "segmentation"
    )
    planes = pydicom.pixels.pixel_array(dataset).reshape(-1, rows, columns).astype(bool)
    assert np.array_equal(planes[planes.any(axis=(1, 2))], mask)
    assert -(-planes.size // 8) % 2 == 0
