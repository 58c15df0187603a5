"""Raw views in all seven flavors, as For Presentation DICOM files and as a contact sheet."""

from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont, ImageOps
from pydicom import Dataset, uid

from engine.errors import InputError, Reason, Refusal
from engine.mammography import flavor, headers
from engine.mammography.exclusions import is_mammogram
from engine.mammography.outline import bounding_box
from engine.mammography.pixels import RawImage, read_raw
from engine.options import Options
from engine.study import Instance, text, values
from engine.version import NAME, VERSION

BITS = 12  # the paper's Imax is 4095
CONTACT_SHEET = "contact-sheet.png"
SHEET_VIEWS = 8
THUMBNAIL, CAPTION = (240, 360), 28  # pixels
_RAW_ONLY = {
    "ExtendedOffsetTable",
    "ExtendedOffsetTableLengths",
    "IconImageSequence",
    "ModalityLUTSequence",
    "VOILUTSequence",
    "VOILUTFunction",
    "WindowCenterWidthExplanation",
    "PixelPaddingValue",
    "PixelPaddingRangeLimit",
    "SmallestImagePixelValue",
    "LargestImagePixelValue",
}


@dataclass(frozen=True, kw_only=True)
class Flavored:
    views: int
    passed_over: Counter[str]  # how many files for each reason


def write_flavors(files: Iterable[Path], out: Path, options: Options) -> Flavored:
    """Write `out/flavor-1` to `out/flavor-7`, and a contact sheet of the first few views."""
    views, sheet, passed_over = 0, [], Counter[str]()
    for path in files:
        try:
            instance = Instance.read(path)
            image = _raw_image(instance, options)
        except Refusal as refusal:
            passed_over[refusal.message] += 1
            continue
        thumbnails = [_thumbnail(1 - image.raw / image.raw.max())]
        for number, shown in enumerate(_flavors(image), 1):
            view = _presentation(instance.header, shown, number)
            folder = out / f"flavor-{number}"
            folder.mkdir(parents=True, exist_ok=True)
            view.save_as(folder / f"{view.SOPInstanceUID}.dcm", enforce_file_format=True)
            thumbnails.append(_thumbnail(shown))
        views += 1
        if views <= SHEET_VIEWS:
            sheet.append(thumbnails)
    if not views:
        raise InputError(" ".join(["No raw mammogram was found there.", *passed_over]))
    _contact_sheet(sheet).save(out / CONTACT_SHEET)
    return Flavored(views=views, passed_over=passed_over)


def _raw_image(instance: Instance, options: Options) -> RawImage:
    if not (is_mammogram(instance.header) and headers.is_raw(instance.header)):
        raise Refusal(Reason.NO_STANDARD_VIEW, "Only For Processing mammograms can be flavorized.")
    image = read_raw(instance, options)
    if image.spacing_mm is None:
        raise Refusal(Reason.BAD_GEOMETRY, "An image gives no pixel spacing.")
    return image


def _flavors(image: RawImage) -> Iterator[np.ndarray]:
    assert image.spacing_mm is not None
    box = bounding_box(image.breast)
    prepared = torch.from_numpy(flavor.prepare(image.raw[box], image.breast[box], image.spacing_mm))
    for profile in flavor.PROFILES:
        shown = np.zeros(image.raw.shape, np.float32)
        shown[box] = flavor.flavorize(prepared[None], [profile], image.spacing_mm)[0].numpy()
        yield shown


def _presentation(source: Dataset, shown: np.ndarray, number: int) -> Dataset:
    """The source's patient, study and acquisition, under a model name that no vendor's own views have."""
    view = Dataset()
    for element in source:
        if not element.is_private and element.keyword not in _RAW_ONLY:
            view.add(copy(element))
    view.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    for keyword in ("SOPInstanceUID", "SeriesInstanceUID"):
        seed = f"{NAME} {VERSION} flavor {number} {text(source, keyword)}"
        setattr(view, keyword, uid.generate_uid(entropy_srcs=[seed]))
    view.ManufacturerModelName = f"{text(source, 'ManufacturerModelName')[:50]} flavor {number}".strip()
    view.SeriesDescription = f"{text(source, 'SeriesDescription')[:50]} flavor {number}".strip()
    view.DerivationDescription = f"Flavorized by {NAME} with profile {number}. Not for diagnosis."
    view.ImageType = ["DERIVED", *(values(source, "ImageType")[1:] or ("PRIMARY", ""))]
    view.SourceImageSequence = [_reference(source)]

    pixels = np.rint(shown * (2**BITS - 1)).astype(np.uint16)
    view.set_pixel_data(pixels, "MONOCHROME2", BITS, generate_instance_uid=False)
    view.PresentationIntentType, view.PresentationLUTShape = "FOR PRESENTATION", "IDENTITY"
    view.PixelIntensityRelationship, view.PixelIntensityRelationshipSign = "LOG", -1
    view.RescaleIntercept, view.RescaleSlope, view.RescaleType = 0, 1, "US"
    view.WindowCenter, view.WindowWidth = 2 ** (BITS - 1), 2**BITS
    return view


def _reference(source: Dataset) -> Dataset:
    purpose = Dataset()
    purpose.CodeValue, purpose.CodingSchemeDesignator = "121322", "DCM"
    purpose.CodeMeaning = "Source image for image processing operation"
    item = Dataset()
    item.ReferencedSOPClassUID = text(source, "SOPClassUID")
    item.ReferencedSOPInstanceUID = text(source, "SOPInstanceUID")
    item.PurposeOfReferenceCodeSequence, item.SpatialLocationsPreserved = [purpose], "YES"
    return item


def _thumbnail(shown: np.ndarray) -> Image.Image:
    return ImageOps.pad(Image.fromarray((shown * 255).astype(np.uint8)), THUMBNAIL)


def _contact_sheet(rows: list[list[Image.Image]]) -> Image.Image:
    width, height = THUMBNAIL
    sheet = Image.new("L", (width * len(rows[0]), CAPTION + height * len(rows)))
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(size=16)
    for column, thumbnails in enumerate(zip(*rows, strict=True)):
        caption = f"flavor {column}" if column else "raw"
        draw.text(((column + 0.5) * width, CAPTION / 2), caption, fill=255, font=font, anchor="mm")
        for row, thumbnail in enumerate(thumbnails):
            sheet.paste(thumbnail, (column * width, CAPTION + row * height))
    return sheet
