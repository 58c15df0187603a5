"""Building blocks for test exams, and the many ways to save one exam that must not change its result."""

from copy import deepcopy
from functools import cache, partial

import numpy as np
from PIL import Image, ImageDraw
from pydicom import Dataset, uid

from engine.study import Instance, Study
from training.phantoms.mammography import mammogram

R_CC, L_CC, R_MLO, L_MLO = range(4)
OPPOSITE = str.maketrans("APLRHF", "PARLFH")


def phantom(look="soft", spacing_mm=2.0, density=0.35):
    return deepcopy(_phantom(look, spacing_mm, density))


@cache
def _phantom(look, spacing_mm, density):
    return mammogram(3, density=density, look=look, spacing_mm=spacing_mm)


def study_of(images, folder):
    folder.mkdir(exist_ok=True)
    paths = [folder / f"{number}.dcm" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        image.save_as(path, enforce_file_format=True)
    return study_in(paths)


def study_in(paths):
    return Study("1.2.3", tuple(map(Instance.read, paths)))


def code(value, scheme="SCT", **more):
    return edit(Dataset(), CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning="x", **more)


def edit(image, **attributes):
    """Sets the attributes, and removes those given as None."""
    for keyword, value in attributes.items():
        if value is None:
            image.pop(keyword, None)
        else:
            setattr(image, keyword, value)
    return image


def another(image, **attributes):
    return edit(deepcopy(image), SOPInstanceUID=uid.generate_uid(), **attributes)


def with_pixels(image, pixels, bits=None, **attributes):
    pixels = np.ascontiguousarray(pixels, np.int16 if pixels.min() < 0 else np.uint16)
    bits = bits or image.BitsStored
    image.set_pixel_data(pixels, image.PhotometricInterpretation, bits, generate_instance_uid=False)
    return edit(image, **attributes)


def unlabelled(image, **attributes):
    return edit(
        image, **{"ViewCodeSequence": None, "ViewPosition": None, "SeriesDescription": None} | attributes
    )


# Each way below takes a 12-bit MONOCHROME2 image whose window spans its range.


def _inverted(image, shape):
    image.PhotometricInterpretation = "MONOCHROME1"
    return with_pixels(image, 4095 - image.pixel_array, PresentationLUTShape=shape)


def _deeper(image, bits):
    pixels = np.rint(image.pixel_array * ((2**bits - 1) / 4095))
    return with_pixels(image, pixels, bits, WindowCenter=2 ** (bits - 1), WindowWidth=2**bits)


def _windowed(image):
    pixels = 2 * image.pixel_array + 3000
    return with_pixels(image, pixels, 14, WindowCenter=[7095.5, 5000], WindowWidth=[8191, 900])


def _sigmoid(image):
    shown = (image.pixel_array / 4095).clip(1e-5, 1 - 1e-5)
    pixels = np.rint(30000 + 2500 * np.log(shown / (1 - shown)))
    return with_pixels(image, pixels, 16, WindowCenter=30000, WindowWidth=10000, VOILUTFunction="SIGMOID")


def _through_lut(image, window=None):
    lut = edit(Dataset(), LUTDescriptor=[16384, 100, 12])
    lut.add_new("LUTData", "OW", np.rint(4095 * np.linspace(0, 1, 16384) ** 2).astype("<u2").tobytes())
    pixels = 100 + np.rint(16383 * np.sqrt(image.pixel_array / 4095))
    return with_pixels(image, pixels, 16, VOILUTSequence=[lut], WindowCenter=window, WindowWidth=window)


def _turned(image, flip_rows, flip_columns, transposed=False):
    across, down = image.PatientOrientation
    directions = [across.translate(OPPOSITE) if flip_columns else across]
    directions.append(down.translate(OPPOSITE) if flip_rows else down)
    pixels = image.pixel_array[:: -1 if flip_rows else 1, :: -1 if flip_columns else 1]
    if transposed:
        pixels, directions = pixels.T, directions[::-1]
    return with_pixels(image, pixels, PatientOrientation=directions)


def _larger(image, value=0, **attributes):
    rows, columns = image.Rows // 7 + 1, image.Columns // 3 + 1
    margins = (rows, rows + 4), ((0, columns) if image.ImageLaterality == "L" else (columns, 0))
    return with_pixels(image, np.pad(image.pixel_array, margins, constant_values=value), **attributes)


def _padded(image):
    image = _larger(with_pixels(image, image.pixel_array, 16), 60000)
    image.add_new("PixelPaddingValue", "US", 60000)
    return image


def _labelled(image):
    picture = Image.fromarray(_larger(image).pixel_array)
    corner = (0.82 if image.ImageLaterality == "L" else 0.02) * image.Columns, 0.03 * image.Rows
    ImageDraw.Draw(picture).text(corner, "MLO", fill=4095, font_size=image.Columns / 14)
    return with_pixels(image, np.asarray(picture))


def _old_code(image, scheme):
    value = {"CC": "R-10242", "MLO": "R-10226"}[image.ViewPosition]
    return unlabelled(image, ViewCodeSequence=[code(value, scheme)])


def _stored_as(image, sop_class):
    return edit(image, SOPClassUID=sop_class, PresentationIntentType=None)


WAYS = {
    **{f"MONOCHROME1, {shape}": partial(_inverted, shape=shape) for shape in ("INVERSE", "IDENTITY", None)},
    **{f"{bits} bits": partial(_deeper, bits=bits) for bits in (14, 16)},
    "empty rescale": partial(edit, RescaleSlope="", RescaleIntercept=""),
    "signed and rescaled": lambda i: with_pixels(
        i, i.pixel_array.astype(int) - 999, 16, RescaleIntercept=999
    ),
    "no window": partial(edit, WindowCenter=None, WindowWidth=None),
    "several linear windows": _windowed,
    "sigmoid window": _sigmoid,
    "VOI LUT": _through_lut,
    "VOI LUT and a window": partial(_through_lut, window=3000),
    "mirrored": partial(_turned, flip_rows=False, flip_columns=True),
    "upside down": partial(_turned, flip_rows=True, flip_columns=False),
    "rotated by 180°": partial(_turned, flip_rows=True, flip_columns=True),
    "rotated by 90°": partial(_turned, flip_rows=True, flip_columns=False, transposed=True),
    "no orientation": partial(edit, PatientOrientation=None),
    "larger detector": _larger,
    "burned-in label": _labelled,
    "padding value": _padded,
    "view in its code": partial(edit, ViewPosition=None, SeriesDescription=None),
    **{f"view in an {scheme} code": partial(_old_code, scheme=scheme) for scheme in ("SRT", "SNM3")},
    "view in ViewPosition": lambda i: unlabelled(i, ViewPosition=i.ViewPosition),
    "view in Fujifilm's text": lambda i: unlabelled(
        i, AcquisitionDeviceProcessingDescription=f"{i.ImageLaterality} MAMMOGRAPHY,{i.ViewPosition}"
    ),
    "view in SeriesDescription": lambda i: unlabelled(
        i, SeriesDescription=i.ImageLaterality + i.ViewPosition
    ),
    "side in ImageLaterality": partial(edit, SeriesDescription=None),
    "side in Laterality": lambda i: edit(
        i, Laterality=i.ImageLaterality, ImageLaterality=None, SeriesDescription=None
    ),
    "spacing in PixelSpacing": lambda i: edit(i, PixelSpacing=i.ImagerPixelSpacing, ImagerPixelSpacing=None),
    "in a CR object": partial(_stored_as, sop_class=uid.ComputedRadiographyImageStorage),
    "in a Secondary Capture object": partial(_stored_as, sop_class=uid.SecondaryCaptureImageStorage),
}
