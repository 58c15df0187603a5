"""Everything that may be reported of one study, with its images and masks. Reports are made from this."""

from dataclasses import dataclass

from engine.errors import LeftOut, Refusal
from engine.mammography.findings import Mammogram
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Mri
from engine.mri.scores import MriScores
from engine.risk.estimate import Risk
from engine.study import Instance, Study
from engine.terms import Modality


@dataclass(frozen=True, kw_only=True, eq=False)
class Findings:
    """Has a refusal, a mammogram or an MRI. Scores in shadow are never here."""

    study: Study
    modality: Modality | None  # None: not a breast study
    research: bool = False
    refusal: Refusal | None = None
    mammogram: Mammogram | None = None
    risk: Risk | None = None
    texture: Texture | None = None
    mri: Mri | None = None  # its regions are the ones to report, with or without a model
    mri_scores: MriScores | None = None
    notes: tuple[str, ...] = ()  # every remark for the reader, those of the parts above included

    @property
    def used(self) -> tuple[Instance, ...]:
        if self.mammogram:
            return tuple(density.view.instance for density in self.mammogram.views)
        return self.mri.used if self.mri else ()

    @property
    def left_out(self) -> tuple[LeftOut, ...]:
        source = self.mammogram or self.mri or self.refusal
        return source.left_out if source else ()
