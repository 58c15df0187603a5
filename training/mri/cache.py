"""Exams on disk as the networks' input, so that each is read, registered and resampled only once."""

import hashlib
import io
import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from engine.errors import InputError, NotScored, Refusal
from engine.mri.findings import Breast
from engine.mri.measure import measure_mri
from engine.mri.networks.card import InputKind
from engine.mri.networks.mirror import Mirror
from engine.mri.networks.sagittal import SagittalView
from engine.mri.networks.volumes import BreastVolume, breast_volumes, sagittal_views
from engine.options import Options
from engine.study import StoredStudy
from engine.terms import Side
from engine.version import VERSION
from training.checkpoints import write_work_file
from training.mri.outlines import read_outline
from training.mri.recipe import GridRecipe
from training.progress import track

DRAWS = 2000  # candidate patch centres kept for each breast, on a tumour and off it


class Label(IntEnum):
    UNKNOWN = 0  # outside the breast, or in a slice that was not outlined
    CLEAR = 1
    TUMOUR = 2


@dataclass(frozen=True)
class CachedBreast:
    folder: Path
    side: Side
    kind: InputKind
    phantom: bool

    @property
    def name(self) -> str:
        """Changes with the images, the outlines and the grid."""
        return f"{self.folder.name}-{self.side}"

    def channels(self) -> np.ndarray:
        return self._array("channels")

    def labels(self) -> np.ndarray:
        return self._array("labels")

    def draws(self, on_tumour: bool) -> np.ndarray:
        return self._array("tumour" if on_tumour else "clear")

    def volume(self) -> BreastVolume:
        mask, mirror = self._array("mask"), None
        if self.kind.other_breast:
            other = self._array("channels", self.side.other).astype(np.float32)
            mirror = Mirror(other, np.array(self._array("places")), mask.shape)
        return BreastVolume(self.channels(), mask, mirror)

    def _array(self, name: str, side: Side | None = None) -> np.ndarray:
        # Copy-on-write, since torch takes no read-only array.
        return np.load(self.folder / f"{side or self.side}-{name}.npy", mmap_mode="c")


def cache_breasts(breasts: pd.DataFrame, grid: GridRecipe, folder: Path, workers: int) -> pd.Series:
    """For each row with a `study`, its `CachedBreast`, or else why it cannot be used."""
    exams = [rows for _, rows in breasts.groupby(breasts["study"].map(lambda study: study.uid))]

    def cache_exam(rows: pd.DataFrame) -> dict[int, CachedBreast | str]:
        outlines = dict(rows[["side", "outline"]].dropna().itertuples(index=False))
        try:
            sides = _cached_exam(rows["study"].iloc[0], outlines, grid, folder)
        except Exception as error:
            error.add_note(f"This happened with the exam on line {rows.index[0]} of the table.")
            raise
        return {line: sides[side] for line, side in zip(rows.index, rows["side"], strict=True)}

    with ThreadPoolExecutor(workers) as pool:
        done = track(pool.map(cache_exam, exams), "Preparing exams", len(exams))
        return pd.Series({line: each for exam in done for line, each in exam.items()}, breasts.index, object)


def _cached_exam(
    study: StoredStudy, outlines: Mapping[Side, Path], grid: GridRecipe, cache: Path
) -> dict[Side, CachedBreast | str]:
    files = sorted((Path(path).name, Path(path).stat().st_size) for path in study.paths)
    digests = {side: hashlib.sha256(path.read_bytes()).hexdigest() for side, path in sorted(outlines.items())}
    key = json.dumps([VERSION, grid.model_dump(), study.uid, files, digests])
    folder = cache / hashlib.sha256(key.encode()).hexdigest()[:24]
    index = folder / "exam.json"  # written last, so it marks the folder as complete
    if not index.is_file():
        try:
            sides = _store(study, outlines, grid, folder)
        except (Refusal, NotScored) as error:
            sides = dict.fromkeys(Side, str(error))
        write_work_file(index, json.dumps(sides).encode())
    return {
        Side(side): (
            entry
            if isinstance(entry, str)
            else CachedBreast(folder, Side(side), InputKind(**entry["kind"]), entry["phantom"])
        )
        for side, entry in json.loads(index.read_bytes()).items()
    }


def _store(
    stored: StoredStudy, outlines: Mapping[Side, Path], grid: GridRecipe, folder: Path
) -> dict[Side, Any]:
    study = stored.read()
    mri = measure_mri(study, Options())
    if mri.implant:
        raise NotScored("The exam's headers mention an implant.")
    views = sagittal_views(mri, grid.slice_mm, grid.pixel_mm)
    sides: dict[Side, Any] = {side: f"The exam does not show the {side} breast." for side in Side}
    for side, volume in breast_volumes(mri, views).items():
        arrays = {"channels": volume.channels.astype(np.float16), "mask": volume.mask}
        if volume.mirror:
            arrays["places"] = volume.mirror.places
        try:
            labels = volume.mask.astype(np.uint8)
            if side in outlines:
                labels = _outlined(outlines[side], study.uid, mri.breasts[side], views[side], volume.mask)
            arrays |= {"labels": labels, **_draws(labels, volume.channels[1])}
            sides[side] = {"kind": InputKind.of(mri, side).model_dump(), "phantom": study.is_phantom}
        except InputError as error:
            sides[side] = str(error)
        for name, array in arrays.items():
            save_array(folder / f"{side}-{name}.npy", array)
    return sides


def save_array(path: Path, array: np.ndarray) -> None:
    content = io.BytesIO()
    np.save(content, array)
    write_work_file(path, content.getvalue())


def _outlined(path: Path, study_uid: str, breast: Breast, view: SagittalView, mask: np.ndarray) -> np.ndarray:
    """Labels within the stored slices that the outline touches. The tumour may well go on in the others."""
    outline = read_outline(path, breast.dynamic.grid, study_uid)[view.box]
    coverage = view.forward(np.broadcast_to(outline.any(axis=(1, 2), keepdims=True), outline.shape))
    known = coverage > 0.49 * coverage.max()
    tumour = known & (view.forward(outline) >= coverage / 2)
    if not (tumour & mask).any():
        raise InputError(f"{path} outlines nothing in the {breast.side} breast, or less than one voxel.")
    return np.select([tumour, known & mask], [Label.TUMOUR, Label.CLEAR]).astype(np.uint8)


def _draws(labels: np.ndarray, uptake: np.ndarray) -> dict[str, np.ndarray]:
    """Half the clear voxels are drawn by their uptake, since vessels and nipples mislead a U-Net."""
    rng = np.random.default_rng(0)
    tumour, clear = (np.flatnonzero(labels == label) for label in (Label.TUMOUR, Label.CLEAR))
    odds = np.maximum(uptake.flat[clear].astype(float), 1e-9) ** 2
    drawn = {
        "tumour": rng.permutation(tumour)[:DRAWS],
        "clear": rng.choice(clear, DRAWS, p=(odds / odds.sum() + 1 / len(clear)) / 2),
    }
    return {
        name: np.transpose(np.unravel_index(flat, labels.shape)).astype(np.int16)
        for name, flat in drawn.items()
    }
