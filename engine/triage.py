"""What can be told of a study from its headers alone, without loading any image library."""

from dataclasses import dataclass

from pydicom import Dataset

from engine.errors import Refusal
from engine.mammography import views
from engine.mammography.exclusions import is_mammogram
from engine.mri import series
from engine.options import Options
from engine.reports.provenance import is_own_result
from engine.study import Study, text
from engine.terms import Modality

NOT_A_BREAST_STUDY = "This is neither a mammogram nor a breast MRI."


@dataclass(frozen=True)
class Readiness:
    modality: Modality | None  # None: not a breast study
    complete: bool  # four views, or a usable dynamic series: nothing more is expected


def keeps_pixels(header: Dataset) -> bool:
    """Whether any assessment could use this object's pixels."""
    return views.may_be_used(header) or series.may_be_used(header)


def sources_of(study: Study) -> Study:
    """The study without our own results, and with an acquired image first to speak for the patient."""
    sources = [instance for instance in study.instances if not is_own_result(instance.header)]
    sources.sort(
        key=lambda instance: (text(instance.header, "Modality") not in tuple(Modality), instance.uid)
    )
    return Study(study.uid, tuple(sources))


def modality_of(study: Study) -> Modality | None:
    if any(is_mammogram(instance.header) for instance in study.instances):
        return Modality.MAMMOGRAPHY
    return Modality.MRI if study.instances and series.is_breast_mri(study) else None


def readiness(study: Study, options: Options) -> Readiness:
    modality = modality_of(study)
    try:
        if modality is Modality.MAMMOGRAPHY:
            return Readiness(modality, complete=not views.select_views(study, options).missing)
        return Readiness(modality, complete=bool(modality and series.find_dynamics(study, options)))
    except Refusal:
        return Readiness(modality, complete=False)
