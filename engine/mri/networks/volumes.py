"""An exam as the networks' input. Training and inference both come through here."""

from dataclasses import dataclass

import numpy as np

from engine.mri.channels import channels
from engine.mri.findings import Mri
from engine.mri.networks.mirror import Mirror, counterpart_places
from engine.mri.networks.sagittal import SagittalView
from engine.terms import Side


@dataclass(frozen=True, eq=False)
class BreastVolume:
    """One breast on the sagittal grid."""

    channels: np.ndarray  # (3, slices, rows, columns): first post-contrast T1, DCE-in and DCE-out
    mask: np.ndarray
    mirror: Mirror | None  # None when the other breast was not imaged


def sagittal_views(mri: Mri, slice_mm: float, pixel_mm: float) -> dict[Side, SagittalView]:
    return {
        side: SagittalView.of(breast.dynamic.grid, breast.mask, side, slice_mm, pixel_mm)
        for side, breast in mri.breasts.items()
    }


def breast_volumes(mri: Mri, views: dict[Side, SagittalView]) -> dict[Side, BreastVolume]:
    images, masks = {}, {}
    for side, view in views.items():
        breast = mri.breasts[side]
        images[side] = np.stack([view.forward(channel) for channel in channels(breast.dynamic, view.box)])
        masks[side] = view.forward(breast.mask[view.box]) >= 0.5

    def mirror(side: Side) -> Mirror:
        own, other = ((images[each][0] * masks[each], views[each].spacing_mm) for each in (side, side.other))
        return Mirror(images[side.other], counterpart_places(*own, *other), masks[side].shape)

    return {
        side: BreastVolume(images[side], masks[side], mirror(side) if len(views) > 1 else None)
        for side in views
    }
