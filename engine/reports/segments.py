"""Which segments each SEG holds: dense tissue for a view; regions or the heat map for a stack of slices."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from pydicom.sr.codedict import codes as standard
from pydicom.sr.coding import Code

from engine.mammography.findings import ViewDensity
from engine.mri.findings import Breast, Dynamic, Mri, Region
from engine.mri.scores import BAND_EDGES, MriScores
from engine.reports import codes, colours, wording
from engine.reports.groups import model_behind
from engine.terms import Side
from engine.version import VERSION


@dataclass(frozen=True, kw_only=True)
class Label:
    """What a segment shows, and how it was found."""

    name: str
    side: Side
    category: Code = standard.SCT.Tissue
    kind: Code
    method: str
    version: str = VERSION
    colour: colours.Colour = colours.FINDING


@dataclass(frozen=True, eq=False)
class Segment:
    label: Label
    planes: Mapping[int, np.ndarray]  # whole stored frames, by their index among the source's


def dense_tissue(density: ViewDensity, method: str) -> Segment:
    view = density.view
    label = Label(
        name=wording.dense_tissue_name(view), side=view.side, kind=standard.SCT.Parenchyma, method=method
    )
    return Segment(label, {0: view.placement.mask_to_stored(density.dense)})


def of_mri(mri: Mri, scores: MriScores | None) -> dict[tuple[str, Dynamic], list[Segment]]:
    """By title and stack. The heat map lies over the regions, so it is a SEG of its own."""
    stacks: dict[tuple[str, Dynamic], list[Segment]] = {}
    for breast in wording.breasts(mri):
        for name, region in wording.named_regions(breast).items():
            stacks.setdefault(("Regions", breast.dynamic), []).append(_region(name, region, breast, scores))
        if scores and breast.side in scores.breasts:
            for band in _bands(breast.side, scores):
                stacks.setdefault(("Heat map", breast.dynamic), []).append(band)
    return stacks


def _region(name: str, region: Region, breast: Breast, scores: MriScores | None) -> Segment:
    frames = np.zeros((len(region.mask), *breast.dynamic.grid.shape[1:]), bool)
    frames[:, region.box[1], region.box[2]] = region.mask
    model = model_behind(region, scores)
    label = Label(
        name=wording.region_name(name),
        side=breast.side,
        category=standard.SCT.MorphologicallyAbnormalStructure,
        kind=codes.ENHANCING_LESION,
        method=region.method,
        version=model.version if model else VERSION,
    )
    return Segment(label, dict(enumerate(frames, region.box[0].start)))


def _bands(side: Side, scores: MriScores) -> Iterator[Segment]:
    bands = scores.breasts[side].bands
    highest = bands.max(axis=(1, 2))
    for level, (low, high) in enumerate(zip(BAND_EDGES, (*BAND_EDGES[1:], 1), strict=True), 1):
        candidates = ((int(index), bands[index] == level) for index in np.flatnonzero(highest >= level))
        if planes := {index: plane for index, plane in candidates if plane.any()}:
            label = Label(
                name=f"Score {low:g} to {high:g}, {side}",
                side=side,
                kind=codes.SCORE_BAND,
                method=scores.model.name,
                version=scores.model.version,
                colour=colours.BANDS[level - 1],
            )
            yield Segment(label, planes)
