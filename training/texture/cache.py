"""Studies decoded, masked and framed once, into a memory-mapped file each.

A view is stored cut to its breast, as float32, so that it comes back exactly as the node frames it: a raw
one as the two layers of `flavor.prepare`, a processed one as one layer with NaN around the breast.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import Field
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor

from engine.bundle import Record
from engine.errors import NotScored, Reason, Refusal
from engine.mammography.findings import View
from engine.mammography.measure import measure_mammogram
from engine.mammography.reading import read_views
from engine.mammography.texture.card import Geometry, moments
from engine.mammography.texture.framing import frame_prepared, frame_view
from engine.mammography.views import SLOTS, Slot, select_views
from engine.options import Options
from engine.pools import process_pool
from engine.study import StoredStudy, Study
from engine.terms import Side
from engine.version import VERSION
from training.checkpoints import write_work_file
from training.progress import track

STUDIES_WORTH_A_PROCESS, STUDIES_IN_A_TASK = 100, 4
CORRUPTED = "corrupted or unusable views"
# A set of views is an integer with a bit for each place in `SLOTS`.
VIEWS_OF = {side: sum(1 << place for place, slot in enumerate(SLOTS) if slot.side is side) for side in Side}


class Brightness(NamedTuple):
    device: str
    moments: tuple[int, float, float]


class Entry(Record):
    """What is known of a cached study besides its pixels."""

    exclusion: str | None = None
    phantom: bool = False
    percent_density: float | None = None
    views: dict[int, Brightness] = Field(default_factory=dict)  # by place in `SLOTS`
    shown_instead: tuple[Brightness, ...] = ()  # processed copies of raw views, which the node would read


class StoredView(NamedTuple):
    layers: Tensor
    device: str


@dataclass(frozen=True)
class ViewCache:
    folder: Path
    geometry: Geometry

    def fill(self, studies: Sequence[StoredStudy], processes: int) -> list[str]:
        """Store the studies that are not yet here, and give the file name of each."""
        names = [self._name_of(study) for study in studies]
        absent = {n: study for n, study in zip(names, studies, strict=True) if not self.holds(n)}
        processes = min(processes, len(absent) // STUDIES_WORTH_A_PROCESS)
        for _ in track(self._store_all(absent, processes), "Preparing views", total=len(absent)):
            pass
        return names

    def holds(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def entry(self, name: str) -> Entry:
        with safe_open(self.folder / name, "pt") as file:
            return Entry.model_validate_json(file.metadata()["entry"])

    def view(self, name: str, place: int) -> StoredView:
        # NumPy's copy makes the disk work now, in the thread that reads ahead. With torch's, the process
        # grows by every view that it reads.
        with safe_open(self.folder / name, "numpy") as file:
            entry = Entry.model_validate_json(file.metadata()["entry"])
            return StoredView(torch.from_numpy(file.get_tensor(str(place))), entry.views[place].device)

    def _name_of(self, study: StoredStudy) -> str:
        files = [(path.resolve(), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in study.paths]
        digest = hashlib.sha256(repr((VERSION, self.geometry, files)).encode()).hexdigest()
        return f"{digest[:2]}/{digest[2:32]}.safetensors"

    def _store_all(self, studies: Mapping[str, StoredStudy], processes: int) -> Iterator[None]:
        if processes <= 1:
            yield from map(self._store, studies, studies.values())
            return
        with process_pool(processes, "Use fewer --processes.") as pool:
            yield from pool.map(self._store, studies, studies.values(), chunksize=STUDIES_IN_A_TASK)

    def _store(self, name: str, study: StoredStudy) -> None:
        tensors: dict[str, Tensor] = {}
        try:
            entry, tensors = _framed(study.read(), self.geometry)
        except Refusal as refusal:
            entry = Entry(exclusion="implant" if refusal.reason is Reason.IMPLANT else CORRUPTED)
        except NotScored:
            entry = Entry(exclusion="pixel spacing missing or too coarse")
        except Exception as error:
            error.add_note(f"While preparing the study of {study.paths[0]}")
            raise
        write_work_file(self.folder / name, save(tensors, metadata={"entry": entry.model_dump_json()}))


def stored_layers(view: View, geometry: Geometry) -> Tensor:
    frame = frame_view(view, geometry) if view.raw is None else frame_prepared(view, geometry)
    layers = frame.pixels.where(frame.breast, torch.nan)[None] if view.raw is None else frame.pixels
    rows, columns = (int(frame.breast.any(axis).nonzero().max()) + 1 for axis in (1, 0))
    return layers[:, :rows, :columns].contiguous()


def _framed(study: Study, geometry: Geometry) -> tuple[Entry, dict[str, Tensor]]:
    if study.patient.sex == "M":
        return Entry(exclusion="male"), {}
    options = Options()
    mammogram = measure_mammogram(study, options)
    shown = views = tuple(measured.view for measured in mammogram.views)
    candidates = select_views(study, options, prefer_raw=True).candidates
    if {instances[0] for instances in candidates.values()} != {view.instance for view in shown}:
        views = read_views(study, options, prefer_raw=True).views
    if len(views) < len(candidates):
        return Entry(exclusion=CORRUPTED), {}

    def brightness(view: View) -> Brightness:
        return Brightness(view.device, moments(frame_view(view, geometry).tissue))

    by_place = {SLOTS.index(Slot(view.side, view.projection)): view for view in views}
    trained_on = {view.instance for view in views}
    entry = Entry(
        phantom=study.is_phantom,
        percent_density=mammogram.percent_density,
        views={place: brightness(view) for place, view in by_place.items()},
        shown_instead=tuple(brightness(view) for view in shown if view.instance not in trained_on),
    )
    return entry, {str(place): stored_layers(view, geometry) for place, view in by_place.items()}
