"""Grey pictures of the breast, and the marks on them."""

from collections.abc import Mapping
from itertools import product

import numpy as np
from PIL import Image, ImageDraw

from engine.reports.colours import BLACK, FINDING, GREY
from engine.reports.summary.lettering import font

_WHITE = 195  # tissue stays darker than an outline, also in greyscale
_GREYS = 254
_LABEL = np.array([-18, -11, 18, 11])  # left, top, right and bottom, from its centre
_CLEARANCE = np.array([-14, -14, 14, 14])
_SIDES = np.array([[0, 1, 0, 3], [0, 1, 2, 1], [2, 1, 2, 3], [0, 3, 2, 3]])  # a box's lines, as flat boxes
_PALETTE = [*np.linspace(0, _WHITE, _GREYS).round().astype(int).repeat(3).tolist(), *BLACK, *FINDING]


def grey(values: np.ndarray, white: float, size: tuple[int, int]) -> Image.Image:
    """Values from 0 to `white`, as a palette image of (width, height) pixels."""
    levels = np.clip(values * np.float32((_GREYS - 1) / white if white > 0 else 0), 0, _GREYS - 1)
    image = Image.fromarray(levels.astype(np.uint8)).resize(size, Image.Resampling.BILINEAR)
    image.putpalette(_PALETTE)
    return image


def outline(image: Image.Image, mask: np.ndarray) -> None:
    """Stretch the mask over a picture from `grey`, and draw its edge: bright, with a dark line inside."""
    smooth = Image.fromarray(mask).convert("L").resize(image.size, Image.Resampling.BILINEAR)
    inside = np.asarray(smooth) > 127
    image.paste(_GREYS, mask=Image.fromarray(inside & _grown(~inside)))
    image.paste(_GREYS + 1, mask=Image.fromarray(_grown(_grown(inside)) & ~inside))


def annotate(image: Image.Image, edges: str, boxes: Mapping[str, np.ndarray]) -> None:
    """Letter the top, left and right edges. Frame and name each box."""
    pen, (width, height) = ImageDraw.Draw(image), image.size
    places = ((width / 2, 8), (8, height / 2), (width - 8, height / 2))
    for letter, at in zip(edges, places, strict=True):
        pen.text(at, letter, GREY, font(16), "mm")
    frames = {name: box + np.array([-5, -5, 5, 5]) for name, box in boxes.items()}
    for frame in frames.values():
        pen.rounded_rectangle((frame + np.array([-1, -1, 1, 1])).tolist(), 9, outline=BLACK, width=4)
        pen.rounded_rectangle(frame.tolist(), 8, outline=FINDING, width=2)
    for name, centre in label_centres(frames, np.array(places), image.size).items():
        pen.text(centre.tolist(), name, FINDING, font(20, bold=True), "mm", stroke_width=3, stroke_fill=BLACK)


def label_centres(
    frames: Mapping[str, np.ndarray], letters: np.ndarray, size: tuple[int, int]
) -> dict[str, np.ndarray]:
    """Each name touches its own frame, and keeps clear of the others' lines, which it would seem to name."""
    taken, chosen = [np.tile(at, 2) + _LABEL / 2 for at in letters], {}
    for name, (left, top, right, bottom) in frames.items():
        x, y = (left + right) / 2, (top + bottom) / 2
        above, below, before, after = top - 11, bottom + 11, left - 18, right + 18
        around = [(x, above), (before, y), (after, y), (x, below)]
        around += [*product((left, right), (above, below)), *product((before, after), (top, bottom))]
        centres = np.clip(around, _LABEL[2:], size - _LABEL[2:])
        lines = (line + _CLEARANCE for other in frames if other != name for line in frames[other][_SIDES])
        avoided = np.array([*taken, *lines, frames[name]])
        chosen[name] = min(centres, key=lambda at: _overlap(np.tile(at, 2) + _LABEL, avoided))
        taken.append(np.tile(chosen[name], 2) + _LABEL)
    return chosen


def _overlap(box: np.ndarray, others: np.ndarray) -> int:
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    return round(sides.clip(0).prod(axis=1).sum())


def _grown(mask: np.ndarray) -> np.ndarray:
    wide = np.pad(mask, 1)
    return mask | wide[2:, 1:-1] | wide[:-2, 1:-1] | wide[1:-1, 2:] | wide[1:-1, :-2]
