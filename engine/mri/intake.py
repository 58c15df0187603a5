"""From the series that the headers propose to the phases that the pixels confirm."""

from dataclasses import dataclass

import numpy as np

from engine.errors import Reason, Refusal
from engine.mri import sequences
from engine.mri.anatomy import NO_BREAST, breasts_height_mm
from engine.mri.body import Body, find_body
from engine.mri.contrast import confirmed_phases, receiver_gains
from engine.mri.findings import Grid
from engine.mri.grids import Upright
from engine.mri.phases import Phase
from engine.mri.series import DynamicSeries, Selection, find_dynamics, named_as_breast
from engine.mri.volumes import phase_reader
from engine.options import Options
from engine.study import Study

_WORKING_MM = 2.0
_NOT_A_BREAST_STUDY = "This is not a breast study."


@dataclass(frozen=True, kw_only=True, eq=False)
class Confirmed:
    """The last phase before contrast and those after it, on one scale and not yet registered."""

    phases: list[Phase]
    volumes: list[np.ndarray]
    view: Upright
    coarse: list[np.ndarray]  # the volumes on the view's grid
    body: Body


def select(study: Study, options: Options) -> Selection:
    """A study that no header calls a breast exam is told what it lacks only if she lay prone."""
    named = named_as_breast(study)
    if named is False:
        raise Refusal(Reason.NOT_A_BREAST_STUDY, _NOT_A_BREAST_STUDY)
    try:
        return find_dynamics(study, options)
    except Refusal:
        if named or any(sequences.is_prone(instance.header) for instance in study.instances):
            raise
        raise Refusal(Reason.NOT_A_BREAST_STUDY, _NOT_A_BREAST_STUDY) from None


def confirm(series: DynamicSeries, study: Study) -> Confirmed:
    """Raises `Refusal` when the pixels show no breast, or no contrast arriving after the first phase."""
    read, view = phase_reader(), Upright(series.grid, _WORKING_MM)
    coarse = [view.reduce(read(phase)) for phase in series.phases]
    body = _checked_body(np.mean(coarse, axis=0), view.grid, series, study)
    gains = receiver_gains(series.phases, coarse, body)
    coarse = [volume / gain for volume, gain in zip(coarse, gains, strict=True)]
    used = confirmed_phases(series.phases, coarse, body)
    if len(used) < len(coarse):  # what was left out must not shape the result
        coarse = [coarse[index] for index in used]
        body = find_body(np.mean(coarse, axis=0), view.grid) or body
    volumes = [read(series.phases[index]) for index in used]
    for volume, index in zip(volumes, used, strict=True):
        volume /= gains[index]
    phases = [series.phases[index] for index in used]
    return Confirmed(phases=phases, volumes=volumes, view=view, coarse=coarse, body=body)


def _checked_body(signal: np.ndarray, grid: Grid, series: DynamicSeries, study: Study) -> Body:
    body = find_body(signal, grid)
    height_mm = breasts_height_mm(body)
    if not height_mm and not named_as_breast(study):
        raise Refusal(Reason.NOT_A_BREAST_STUDY, _NOT_A_BREAST_STUDY)
    supine = sequences.is_supine(series.phases[0].images[0].header)
    if supine and breasts_height_mm(find_body(signal[:, ::-1], grid)) > height_mm:
        raise Refusal(
            Reason.BAD_GEOMETRY,
            "By the recorded orientation the breasts point backwards, so left and right are in doubt. "
            "Check whether a prone exam was registered as supine.",
        )
    if body is None:
        raise Refusal(Reason.NO_BREAST_FOUND, NO_BREAST)
    return body
