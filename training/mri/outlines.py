"""Tumour outlines from DICOM SEG or NIfTI, laid on an exam's grid by their place in the patient."""

from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom import Dataset
from scipy import ndimage

from engine.errors import InputError
from engine.mri.findings import Grid


def read_outline(path: Path, grid: Grid, study_uid: str | None = None) -> np.ndarray:
    """The tumour's voxels on the grid. A SEG must belong to `study_uid`, where that is given."""
    try:
        is_nifti = path.name.lower().endswith((".nii", ".nii.gz"))
        outline, affine = _nifti(path) if is_nifti else _seg(path, study_uid)
    except InputError:
        raise
    except Exception as error:  # what the readers raise depends on the damage
        raise InputError(f"{path} cannot be read as DICOM SEG or NIfTI: {error}") from error
    to_outline = np.linalg.inv(affine) @ grid.affine
    mask = ndimage.affine_transform(
        outline, to_outline, output_shape=grid.shape, order=0, mode="grid-constant"
    )
    if not mask.any():
        raise InputError(f"{path} outlines nothing within the exam's slices.")
    return mask


def _nifti(path: Path) -> tuple[np.ndarray, np.ndarray]:
    image = sitk.ReadImage(str(path))  # which turns NIfTI's RAS into LPS
    if image.GetDimension() != 3:
        raise InputError(
            f"{path} has {image.GetDimension()} dimensions. An outline needs 3, to have a place."
        )
    affine = np.eye(4)
    affine[:3, :3] = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing())[:, ::-1]
    affine[:3, 3] = image.GetOrigin()
    values = sitk.GetArrayViewFromImage(image)
    outline = values > 0
    if (values[outline] != values.max()).any():
        raise InputError(f"{path} has several labels. Keep only the tumour's, as a binary mask.")
    return outline, affine


def _seg(path: Path, study_uid: str | None) -> tuple[np.ndarray, np.ndarray]:
    """By the frames' own positions: highdicom needs a segment index, which I-SPY's files, for one, lack."""
    seg = pydicom.dcmread(path)
    if study_uid and seg.StudyInstanceUID != study_uid:
        raise InputError(f"{path} belongs to another study.")
    tumours = (segment for segment in seg.SegmentSequence if segment.SegmentNumber)  # 0: the background
    if len({segment.SegmentedPropertyTypeCodeSequence[0].CodeValue for segment in tumours}) > 1:
        raise InputError(f"{path} has segments of several kinds. Keep only the tumour's.")
    frames = seg.pixel_array.reshape(-1, seg.Rows, seg.Columns) >= seg.get("MaximumFractionalValue", 1) / 2

    def of_frames(name: str) -> list[Dataset]:
        shared = seg.SharedFunctionalGroupsSequence[0]
        return [(own if name in own else shared)[name][0] for own in seg.PerFrameFunctionalGroupsSequence]

    measures = of_frames("PixelMeasuresSequence")[0]
    along, down = np.array(of_frames("PlaneOrientationSequence")[0].ImageOrientationPatient).reshape(2, 3)
    corners = np.array([each.ImagePositionPatient for each in of_frames("PlanePositionSequence")])
    normal = np.cross(along, down)
    first = corners[(corners @ normal).argmin()]
    depths_mm = (corners - first) @ normal
    if not np.allclose(corners, first + np.outer(depths_mm, normal), rtol=0, atol=0.1):
        raise InputError(f"{path} has frames that do not lie one behind the other.")
    # Empty slices are left out, so the gaps between frames only limit the spacing.
    gaps_mm = np.diff(np.sort(depths_mm))
    stated_mm = abs(measures.get("SpacingBetweenSlices") or measures.SliceThickness)
    slice_mm = gaps_mm[gaps_mm > 0.01].min(initial=stated_mm)
    indices = np.rint(depths_mm / slice_mm).astype(int)
    outline = np.zeros((indices.max() + 1, seg.Rows, seg.Columns), bool)
    for index, frame in zip(indices, frames, strict=True):
        outline[index] |= frame
    affine = np.eye(4)
    affine[:3, :3] = np.transpose([normal, down, along]) * (slice_mm, *measures.PixelSpacing)
    affine[:3, 3] = first
    return outline, affine
