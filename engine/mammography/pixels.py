"""One image from its stored pixels to the working grid: upright, cropped to the breast and reduced."""

from dataclasses import asdict, dataclass, replace

import numpy as np
from PIL import Image
from scipy import ndimage

from engine.decoding import UNDECODABLE, decode
from engine.errors import Reason, Refusal
from engine.mammography import headers, tones
from engine.mammography.findings import View
from engine.mammography.outline import (
    Outline,
    bounding_box,
    faces_left,
    fill_holes,
    find_outline,
    is_cut_off,
    largest_part,
)
from engine.mammography.placement import Placement
from engine.mammography.views import TILE, Slot, check_size
from engine.options import Options
from engine.study import Instance

WORKING_SPACING_MM = 0.255
SKETCH_PIXELS = 320  # along the image's longer side, for finding the breast
ROWS_WITHOUT_SPACING = 768  # about what a breast takes at the working spacing
NO_BREAST = "No breast can be made out in the image"


class CutOff(Refusal):
    """The breast runs off the image."""

    def __init__(self, area_pixels: int) -> None:
        super().__init__(Reason.TILED, f"{TILE}, or cut off by the edge of the detector.")
        self.area_pixels = area_pixels


@dataclass(frozen=True, kw_only=True, eq=False)
class RawImage:
    """A For Processing image at its own size and in its own orientation."""

    raw: np.ndarray  # float32, linear in exposure
    breast: np.ndarray
    spacing_mm: float | None


def read_view(instance: Instance, slot: Slot) -> View:
    """Raises Refusal when the pixels are not a whole breast of the side that the header names."""
    header = instance.header
    stored = _decode_grey(instance)
    placement = Placement(stored_shape=stored.shape, scale=(1, 1), **asdict(headers.turn(header, slot.side)))
    is_raw = headers.is_raw(header)
    meaning = tones.exposure(header, stored) if is_raw else tones.brightness(header, stored)
    opacity = _opacity(meaning) if is_raw else meaning
    upright = placement.upright(stored)

    outline, step = _sketch(upright, opacity)
    if faces_left(outline.breast):
        raise Refusal(
            Reason.NO_BREAST_FOUND, f"The header says {slot.side} but the pixels say {slot.side.other}."
        )
    if is_cut_off(outline.breast, slot.projection):
        raise CutOff(int(outline.breast.sum()) * step**2)

    box, tissue = _tissue(upright, opacity, outline, step)
    spacing_mm, scale = _grid(headers.spacing(header), placement.transposed, len(tissue))
    breast = fill_holes(largest_part(_reduce(tissue * np.uint8(255), scale) > 127))
    values = _reduce(meaning(upright[box]), scale)
    return View(
        instance=instance,
        side=slot.side,
        projection=slot.projection,
        device=headers.device(header),
        spacing_mm=spacing_mm,
        image=(_flavored(values, breast, spacing_mm) if is_raw else values) * breast,
        raw=values if is_raw else None,
        breast=breast,
        placement=replace(placement, scale=scale, origin=(box[0].start, box[1].start)),
    )


def read_raw(instance: Instance, options: Options) -> RawImage:
    """Any For Processing image of a breast, standard view or not. Raises Refusal."""
    check_size(instance, options)
    stored = _decode_grey(instance)
    exposure = tones.exposure(instance.header, stored)
    opacity = _opacity(exposure)
    box, tissue = _tissue(stored, opacity, *_sketch(stored, opacity))
    breast = np.zeros(stored.shape, bool)
    breast[box] = fill_holes(largest_part(tissue))
    spacing = headers.spacing(instance.header)
    return RawImage(raw=exposure(stored), breast=breast, spacing_mm=max(spacing.mm) if spacing else None)


def _decode_grey(instance: Instance) -> np.ndarray:
    stored = decode(instance)
    if stored.ndim != 2 or stored.dtype.kind not in "iu" or stored.itemsize > 2:
        raise Refusal(Reason.UNREADABLE, UNDECODABLE)
    return stored


def _opacity(exposure: tones.Tones) -> tones.Tones:
    return tones.Tones(-np.log(exposure.table))


def _sketch(stored: np.ndarray, opacity: tones.Tones) -> tuple[Outline, int]:
    """The outline in every so many pixels, and that step."""
    step = max(1, round(max(stored.shape) / SKETCH_PIXELS))
    outline = find_outline(opacity(stored[::step, ::step]))
    if outline is None:
        raise Refusal(Reason.NO_BREAST_FOUND, f"{NO_BREAST}.")
    return outline, step


def _tissue(
    stored: np.ndarray, opacity: tones.Tones, outline: Outline, step: int
) -> tuple[tuple[slice, slice], np.ndarray]:
    """The breast's box, to the stored pixel so that the air around it cannot shift the grid, and its mask."""
    near = ndimage.binary_dilation(outline.breast, np.ones((3, 3)), iterations=2)
    rough = bounding_box(near)
    top, left = (part.start * step for part in rough)
    pixels = stored[top : rough[0].stop * step, left : rough[1].stop * step]

    def enlarged(mask: np.ndarray) -> np.ndarray:
        return mask[rough].repeat(step, axis=1).repeat(step, axis=0)[: pixels.shape[0], : pixels.shape[1]]

    tissue = (opacity.table > outline.air_level)[pixels] & enlarged(near)
    tissue |= enlarged(ndimage.binary_erosion(outline.breast, np.ones((3, 3))))
    rows, columns = bounding_box(tissue)
    box = slice(top + rows.start, top + rows.stop), slice(left + columns.start, left + columns.stop)
    return box, tissue[rows, columns]


def _grid(
    spacing: headers.Spacing | None, transposed: bool, rows: int
) -> tuple[float | None, tuple[float, float]]:
    """The working spacing, and the stored pixels in a working pixel. Nothing is ever enlarged."""
    if spacing is None:
        scale = max(1, rows / ROWS_WITHOUT_SPACING)
        return None, (scale, scale)
    down_mm, across_mm = spacing.mm[::-1] if transposed else spacing.mm
    working_mm = max(WORKING_SPACING_MM, down_mm, across_mm)
    return working_mm, (working_mm / down_mm, working_mm / across_mm)


def _reduce(image: np.ndarray, scale: tuple[float, float]) -> np.ndarray:
    """With anti-aliasing, from the top left corner. What does not fill a last pixel is dropped."""
    rows, columns = (max(1, int(size / factor)) for size, factor in zip(image.shape, scale, strict=True))
    extent = (0, 0, min(columns * scale[1], image.shape[1]), min(rows * scale[0], image.shape[0]))
    return np.array(Image.fromarray(image).resize((columns, rows), Image.Resampling.BILINEAR, extent))


def _flavored(raw: np.ndarray, breast: np.ndarray, spacing_mm: float | None) -> np.ndarray:
    from engine.mammography.flavor import present  # loads torch, which few studies need

    return present(raw, breast, spacing_mm or WORKING_SPACING_MM)
