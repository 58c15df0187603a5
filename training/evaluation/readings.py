"""Where a bundle's scores come from: the DICOM folder, or what the node gathered in shadow."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from engine.assessment import Assessment, ShadowScore
from engine.bundle import Bundle, Kind
from engine.clinical import ClinicalRow
from engine.errors import InputError
from engine.mammography.exclusions import is_mammogram
from engine.mri.series import may_be_used
from engine.options import Options
from engine.study import StoredStudy
from engine.terms import Category
from engine.version import VERSION
from training.archive import studies_with
from training.evaluation.scored import Origin
from training.progress import console

PROGRESS_FILE = "scoring-progress.jsonl"
_MOST_FAILURES_IN_A_ROW = 5
_WITHHELD = ("No texture score", "No score from", "No risk figure")


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    """What evaluation needs of one study's assessment. It identifies nobody."""

    scores: tuple[ShadowScore, ...]
    phantom: bool
    percent_density: float | None = None
    category: Category | None = None
    unscored: str | None = None  # why there are no scores, where that is known


class Shadow:
    """The studies that a node has assessed."""

    origin = Origin.SHADOW

    def __init__(self, readings: Mapping[StoredStudy, Reading]) -> None:
        self.studies = list(readings)
        self._readings = readings

    def read(self, study: StoredStudy, clinical: ClinicalRow) -> Reading:
        return self._readings[study]


class Images:
    """The studies in a folder, assessed as the node would.

    That takes days for a large cohort, so each reading is noted in `out`, and a later run starts from there.
    """

    origin = Origin.IMAGES

    def __init__(self, folder: Path, bundles: Sequence[Bundle], options: Options, out: Path) -> None:
        from engine.pipeline import Assessor

        self.assessor = Assessor(bundles, options.model_copy(update={"research": True}))
        self._folder, self._progress = folder, out / PROGRESS_FILE
        self._wanted = is_mammogram if bundles[0].card.kind is Kind.TEXTURE else may_be_used
        models = [bundle.card.basis(bundle.card.statistics.get("devices", ())) for bundle in bundles]
        self._method = (VERSION, options.model_dump_json(exclude={"reports"}), models)
        self._failures = 0
        self._noted: dict[str, Reading] = {}
        for line in self._progress.read_bytes().splitlines() if self._progress.exists() else ():
            with suppress(ValidationError):  # the line on which a run was killed
                self._noted.update([_NOTE.validate_json(line)])

    @cached_property
    def studies(self) -> list[StoredStudy]:
        return studies_with(self._folder, self._wanted)

    def read(self, study: StoredStudy, clinical: ClinicalRow) -> Reading:
        files = [(file.st_size, file.st_mtime_ns) for file in map(Path.stat, study.paths)]
        key = hashlib.sha256(repr((self._method, study.uid, files, clinical)).encode()).hexdigest()
        if key not in self._noted:
            try:
                self._note(key, reading_of(self.assessor.assess(study.read(), clinical=clinical)))
            except Exception as error:
                # One odd study must not end this run and every later one. A broken machine must.
                self._failures += 1
                if isinstance(error, InputError) or self._failures > _MOST_FAILURES_IN_A_ROW:
                    raise
                console.print(f"The study at {study.paths[0]} failed: {type(error).__name__}: {error}")
                return Reading(scores=(), phantom=False, unscored="its assessment failed")
        self._failures = 0
        return self._noted[key]

    def _note(self, key: str, reading: Reading) -> None:
        self._noted[key] = reading
        with self._progress.open("ab") as file:
            file.write(b"\n" + _NOTE.dump_json((key, reading)))


_NOTE = TypeAdapter(tuple[str, Reading])


def reading_of(assessment: Assessment) -> Reading:
    # A refusal's own words may quote the study's headers, so its code stands for it.
    refused = [f"not assessed: {code.replace('_', ' ')}"] if (code := assessment.reason_code) else []
    # Only in research does a model that stays silent say why. Other notes are about other figures.
    withheld = [note for note in assessment.notes[-1:] if assessment.research and note.startswith(_WITHHELD)]
    return Reading(
        scores=assessment.shadow,
        phantom=assessment.phantom,
        percent_density=assessment.percent_density,
        category=assessment.density_category,
        unscored=None if assessment.shadow else next(iter(refused + withheld), None),
    )
