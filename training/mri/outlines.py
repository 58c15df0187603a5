"""Tumour outlines from DICOM SEG or NIfTI, laid on an exam's grid by their place in the patient."""

from pathlib import Path

import highdicom
import numpy as np
import SimpleITK as sitk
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
    seg = highdicom.seg.segread(path)
    if study_uid and seg.StudyInstanceUID != study_uid:
        raise InputError(f"{path} belongs to another study.")
    segments = map(seg.get_segment_description, seg.segment_numbers)  # without a label map's background
    if len({segment.segmented_property_type.value for segment in segments}) > 1:
        raise InputError(f"{path} has segments of several kinds. Keep only the tumour's.")
    volume = seg.get_volume()
    return (volume.array >= 0.5).any(axis=-1), volume.affine
