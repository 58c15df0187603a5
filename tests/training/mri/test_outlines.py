import highdicom as hd
import numpy as np
import pytest
import SimpleITK as sitk
from pydicom.sr.codedict import codes

from engine.errors import InputError
from engine.mri.findings import Plane
from engine.mri.series import find_dynamics
from engine.options import Options
from engine.study import read_studies
from training.mri.outlines import read_outline
from training.phantoms.mri import field_of_view, scan
from training.phantoms.mri_cohort import write_outline


@pytest.fixture(scope="module", params=[(Plane.AXIAL, ()), (Plane.SAGITTAL, (0, 2))])
def exam(request):
    plane, flipped = request.param
    return scan(1, grid=field_of_view(plane, (8.0, 5.0, 4.0), tilt_deg=5, flipped=flipped), times_s=(0, 90))


def outline_of(exam, slices=(5,)):
    mask = np.zeros(exam.grid.shape, bool)
    mask[list(slices), 3:6, 10:17] = True
    return mask


def write_seg(exam, mask, path, kinds=(codes.SCT.Mass,), encoding="BINARY"):
    segments = [
        hd.seg.SegmentDescription(number, "outline", codes.SCT.Tissue, kind, "MANUAL")
        for number, kind in enumerate(kinds, 1)
    ]
    sources, pixels = exam.datasets()[: len(mask)], np.stack([mask] * len(kinds), axis=-1)
    hd.seg.Segmentation(sources, pixels, encoding, segments, hd.UID(), 9, hd.UID(), 1, *"abcd").save_as(path)
    return path


@pytest.mark.parametrize("encoding", ["BINARY", "FRACTIONAL", "LABELMAP"])
@pytest.mark.parametrize("slices", [(5,), (2, 3, 7)])
def test_a_seg_returns_to_its_voxels(exam, slices, encoding, tmp_path):
    mask = outline_of(exam, slices)
    path = write_seg(exam, mask, tmp_path / "seg.dcm", encoding=encoding)
    assert np.array_equal(read_outline(path, exam.grid), mask)


def test_a_real_seg_without_a_segment_index_has_its_published_voxels(real_mris):
    (study,) = read_studies([real_mris / "ispy1-1002"])
    (series,) = find_dynamics(study, Options()).dynamics
    (path,) = (real_mris / "ispy1-1002").glob("**/32100*/*.dcm")
    voxels = np.argwhere(read_outline(path, series.grid, study.uid))
    assert len(voxels) == 4350
    # Its pixels lie half a pixel off the images'.
    assert series.grid.to_lps_mm(voxels).mean(axis=0) == pytest.approx((-118.0, -9.0, 0.2), abs=0.5)


@pytest.mark.parametrize("orientation", ["LPS", "RAS", "SAL"])
def test_a_nifti_returns_to_its_voxels_however_it_is_ordered(exam, orientation, tmp_path):
    mask, path = outline_of(exam), tmp_path / "outline.nii.gz"
    write_outline(mask, exam.grid, path)
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage(path), orientation), path)
    assert np.array_equal(read_outline(path, exam.grid), mask)


def test_a_nifti_of_the_one_slice_returns_to_its_place(exam, tmp_path):
    mask, path = outline_of(exam), tmp_path / "outline.nii"
    write_outline(255 * mask, exam.grid, path)
    sitk.WriteImage(sitk.ReadImage(path)[:, :, 5:6], path)
    assert np.array_equal(read_outline(path, exam.grid), mask)


def test_an_outline_that_is_not_this_tumours_is_refused(exam, tmp_path):
    mask = outline_of(exam)
    with pytest.raises(InputError, match="another study"):
        read_outline(write_seg(exam, mask, tmp_path / "a.dcm"), exam.grid, "1.2.3")
    with pytest.raises(InputError, match="several kinds"):
        read_outline(write_seg(exam, mask, tmp_path / "b.dcm", (codes.SCT.Mass, codes.SCT.Breast)), exam.grid)
    write_outline(mask & False, exam.grid, tmp_path / "c.nii")
    with pytest.raises(InputError, match="outlines nothing"):
        read_outline(tmp_path / "c.nii", exam.grid)
    write_outline(mask + 2 * outline_of(exam, (2,)), exam.grid, tmp_path / "labels.nii")
    with pytest.raises(InputError, match="several labels"):
        read_outline(tmp_path / "labels.nii", exam.grid)
    (tmp_path / "d.dcm").write_text("not DICOM")
    with pytest.raises(InputError, match="cannot be read"):
        read_outline(tmp_path / "d.dcm", exam.grid)
