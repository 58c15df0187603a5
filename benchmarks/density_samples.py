"""The shared mammograms that have a radiologist's grade or a drawn mask, as DICOM studies."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from benchmarks.shared_data import DATA
from engine.mammography.outline import faces_left, find_outline
from engine.study import Instance, Study
from training.density.split import is_held_out

ROOT = DATA / "mammo"
DRAWN_AIR, DRAWN_FAT, DRAWN_DENSE, DRAWN_MUSCLE = 64, 128, 192, 255


@dataclass(frozen=True)
class Picture:
    path: Path
    side: str
    view: str
    inverted: bool = False


@dataclass(frozen=True, kw_only=True)
class Woman:
    name: str
    pictures: tuple[Picture, ...]
    grade: str = ""  # A to D
    drawn: Path | None = None

    def study(self, folder: Path) -> Study:
        paths = [folder / f"{number}.dcm" for number in range(len(self.pictures))]
        for picture, path in zip(self.pictures, paths, strict=True):
            _as_dicom(picture).save_as(path, enforce_file_format=True)
        return Study("1.2.3", tuple(map(Instance.read, paths)))


def graded(collection: str, prefix: str, held_out: bool) -> Iterator[Woman]:
    rows_of = defaultdict(list)
    for row in _rows(collection):
        rows_of[row["patient"]].append(row)
    for patient, rows in rows_of.items():
        if is_held_out(name := f"{prefix}-{patient}") == held_out:
            stem = f"{patient}_" if prefix == "rsna" else ""
            pictures = tuple(
                Picture(
                    ROOT / collection / "images" / f"{stem}{row['image']}.jpg",
                    row["laterality"],
                    row["view"],
                    row.get("inverted") == "1",
                )
                for row in rows
            )
            yield Woman(name=name, pictures=pictures, grade=rows[0]["density"])


def outlined(held_out: bool) -> Iterator[Woman]:
    for row in _rows("ddsm-tissue-masks"):
        folder, image = ROOT / "ddsm-tissue-masks" / row["split"], row["image"]
        if is_held_out(name := f"ddsm-{image.split('_')[1]}") == held_out:
            picture = Picture(folder / "fgt_seg" / f"{image}.png", "R", "MLO")
            yield Woman(name=name, pictures=(picture,), drawn=folder / "fgt_seg_labels" / f"{image}_LI.png")


def _rows(collection: str) -> list[dict[str, str]]:
    with (ROOT / collection / "labels.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def _as_dicom(picture: Picture) -> Dataset:
    """Some of the pictures were mirrored when published, so the orientation is written as they are."""
    pixels = np.asarray(Image.open(picture.path).convert("L"))
    outline = find_outline((255.0 - pixels if picture.inverted else pixels.astype(float))[::4, ::4])
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    image.ImageLaterality, image.ViewPosition = picture.side, picture.view
    image.PatientOrientation = ["P" if outline and faces_left(outline.breast) else "A", "F"]
    image.set_pixel_data(pixels, "MONOCHROME1" if picture.inverted else "MONOCHROME2", 8)
    return image
