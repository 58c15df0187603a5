"""A model bundle: a folder of safetensors weights and a JSON card."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError

from engine.errors import InputError
from engine.files import write_durably
from engine.version import VERSION

if TYPE_CHECKING:
    from torch import Tensor

CARD_FILE = "card.json"


class Kind(StrEnum):
    TEXTURE = "texture"
    MRI = "mri"


class Standing(StrEnum):
    DEMO = "demo"  # trained on phantoms, for good
    TRAINED = "trained"
    VALIDATED = "validated"


class ScoreName(StrEnum):
    TEXTURE = "texture"
    COMBINED = "combined"  # texture with age, clips and density
    DIAGNOSTIC = "diagnostic"
    ONE_YEAR = "one_year"
    IMAGES_ONLY = "images_only"  # the one-year score with demographics held constant; never reported


class Record(BaseModel):
    """A part of a card."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Thresholds(Record):
    """A score's distribution in a consecutive or weighted cohort."""

    quantiles: tuple[float, ...] = Field(min_length=101, max_length=101)  # at 0, 1, ... 100%

    def at(self, percentile: int) -> float:
        return self.quantiles[percentile]

    def percentile_of(self, score: float) -> float:
        """A score that many women share gets the middle of their percentiles."""
        tied = np.flatnonzero(np.equal(self.quantiles, score))
        return float(tied.mean() if tied.size else np.interp(score, self.quantiles, np.arange(101)))


class Calibration(Record):
    """From a score to the absolute risk of cancer within the horizon."""

    horizon_years: float
    scores: tuple[float, ...]
    risks: tuple[float, ...]

    def risk_of(self, score: float) -> float:
        return float(np.interp(score, self.scores, self.risks))


class Membership(Record):
    """The hash buckets that the training women's IDs fall in, shared with countless other IDs."""

    key: str  # drawn for each bundle, so that two cards cannot be compared
    buckets: PositiveInt
    filled: str  # a bit for each bucket, compressed, in base 64


class CohortSummary(Record):
    """Who a bundle was trained on."""

    phantom: bool
    women: int
    cancers: int
    description: str = ""
    membership: Membership | None = None  # without it the bundle cannot be validated


class Scales(Record):
    """What turns scores into percentiles and risks."""

    thresholds: dict[ScoreName, Thresholds] = {}
    calibrations: dict[ScoreName, Calibration] = {}


class SourceResult(Record):
    """The part of an evaluation that one device model or MRI protocol gave."""

    women: int
    cancers: int
    auc: float
    auc_interval: tuple[float, float]


class Evaluation(Record):
    """One attempt at local validation. A source is a device model or an MRI protocol."""

    on: date
    score: ScoreName
    women: int
    cancers: int
    auc: float | None  # None when too few women were left to give one; never when it validates
    auc_interval: tuple[float, float] | None
    validated_for: tuple[str, ...]  # sources; none when the attempt failed
    withdrawn_for: tuple[str, ...] = ()  # sources on which it showed that the score does not work
    verdict: str
    by_source: dict[str, SourceResult] = {}
    further_scores: dict[str, dict[ScoreName, bool]] = {}  # by source: whether each works, where that showed
    bases: dict[str, str] = {}  # each source's `Card.basis` when its exams were scored
    scales: dict[str, Scales] | None = None  # by source, from a consecutive or weighted cohort

    def narrowed_to(self, source: str) -> "Evaluation":
        """With that source's own women and AUC, which a stronger device in the cohort cannot flatter."""
        return self.model_copy(update=dict(self.by_source.get(source, {})))


class Card(Record):
    format_version: Literal[1] = 1
    kind: Kind
    name: str
    made_by: str = VERSION
    geometry: dict[str, Any]  # these three have a shape for each kind, checked by that kind's model
    statistics: dict[str, Any] = {}  # what belongs to one device is under "devices", by its name
    recipe: dict[str, Any] = {}
    thresholds: dict[ScoreName, Thresholds] = {}  # these two are from training: see `Bundle.scales_for`
    calibrations: dict[ScoreName, Calibration] = {}
    cohort: CohortSummary
    evaluations: tuple[Evaluation, ...] = ()
    standing: Standing
    checksums: dict[str, str] = {}  # SHA-256 of each weights file

    def basis(self, sources: Iterable[str]) -> str:
        """Names all that shapes the scores of these sources. A validation holds only while it is the same."""
        shared = dict(self.statistics)
        devices = shared.pop("devices", {})
        shared.pop("rank_check", None)  # a test's result, which shapes no score
        own = [devices.get(source) for source in sorted(sources)]
        described = json.dumps([self.checksums, self.geometry, shared, own], sort_keys=True, default=str)
        return hashlib.sha256(described.encode()).hexdigest()[:12]

    def validations(self, source: str) -> list[Evaluation]:
        """The attempts that validate a source today, oldest first."""
        passed: list[Evaluation] = []
        for attempt in self._attempts_on(source):
            if source in attempt.withdrawn_for:
                passed.clear()
            elif source in attempt.validated_for and not self.cohort.phantom:
                passed.append(attempt)
        return passed

    def further_scores(self, source: str) -> set[ScoreName]:
        """The scores beside the main one that are validated for a source, each by its own AUC."""
        works: dict[ScoreName, bool] = {}
        for attempt in self._attempts_on(source) if self.validations(source) else ():
            works |= attempt.further_scores.get(source, {})
        return set(filter(works.get, works))

    @property
    def validated_for(self) -> list[str]:
        named = {source for attempt in self.evaluations for source in attempt.validated_for}
        return sorted(filter(self.validations, named))

    @property
    def earned_standing(self) -> Standing:
        if self.cohort.phantom:
            return Standing.DEMO
        return Standing.VALIDATED if self.validated_for else Standing.TRAINED

    def settled(self) -> "Card":
        return self.model_copy(update={"standing": self.earned_standing})

    def scales(self, source: str) -> Scales | None:
        """The latest local scales. A validated source takes them only from an attempt that validated it."""
        attempts = self.validations(source) or self._attempts_on(source)
        found = [
            attempt.scales[source] for attempt in attempts if attempt.scales and source in attempt.scales
        ]
        return found[-1] if found else None

    def _attempts_on(self, source: str) -> list[Evaluation]:
        basis = self.basis([source])
        return [attempt for attempt in self.evaluations if attempt.bases.get(source, basis) == basis]


@dataclass(frozen=True, kw_only=True)
class ModelUse:
    """The method and standing of a model's number, for one device or protocol."""

    name: str
    version: str  # names the weights
    standing: Standing  # VALIDATED only where a validation covers this device or protocol
    validation: Evaluation | None  # narrowed to this device or protocol; of several, the weakest
    further_scores: frozenset[ScoreName] = frozenset()  # validated too, beside `validation.score`
    sources: tuple[str, ...] = ()  # the exam's device models or MRI protocols
    basis: str = ""  # `Card.basis` of those


@dataclass(frozen=True)
class Bundle:
    folder: Path
    card: Card

    @classmethod
    def open(cls, folder: Path | str) -> "Bundle":
        path = Path(folder) / CARD_FILE
        try:
            return cls(Path(folder), Card.model_validate_json(path.read_bytes()).settled())
        except (OSError, ValidationError) as error:
            raise InputError(f"{folder} is not a model bundle that this version can open: {error}") from error

    @classmethod
    def create(cls, folder: Path, card: Card, weights: Mapping[str, Mapping[str, "Tensor"]]) -> "Bundle":
        """Write one safetensors file for each name in `weights`, then the card."""
        from safetensors.torch import save

        folder.mkdir(parents=True, exist_ok=True)
        checksums = {}
        for name, tensors in weights.items():
            content = save({key: tensor.detach().cpu().contiguous() for key, tensor in tensors.items()})
            write_durably(_weights_file(folder, name), content)
            checksums[name] = hashlib.sha256(content).hexdigest()
        return cls(folder, card).amended(checksums=checksums)

    def amended(self, **changes: Any) -> "Bundle":
        """Store the card with these fields changed, and the standing that it then has."""
        card = Card.model_validate(dict(self.card) | changes).settled()
        write_durably(self.folder / CARD_FILE, card.model_dump_json(indent=1).encode())
        return Bundle(self.folder, card)

    def weights(self, name: str) -> dict[str, "Tensor"]:
        from safetensors.torch import load

        return load(self._checked_content(name))

    def copy_into(self, folder: Path) -> None:
        """With the card as it was when opened, and only weights that match it."""
        for name in self.card.checksums:
            write_durably(_weights_file(folder, name), self._checked_content(name))
        write_durably(folder / CARD_FILE, self.card.model_dump_json().encode())

    @property
    def version(self) -> str:
        """A short name for the weights."""
        return hashlib.sha256(repr(sorted(self.card.checksums.items())).encode()).hexdigest()[:12]

    @property
    def digest(self) -> str:
        """Changes with anything in the bundle."""
        return hashlib.sha256(self.card.model_dump_json().encode()).hexdigest()

    def use_for(self, sources: set[str]) -> ModelUse:
        """The standing for an exam from these device models or MRI protocols."""
        passed = {source: self.card.validations(source) for source in sorted(sources)}
        validation, further = None, set()
        if passed and all(passed.values()):
            latest = (attempts[-1].narrowed_to(source) for source, attempts in passed.items())
            validation = min(latest, key=lambda attempt: attempt.auc or 0)
            further = set.intersection(*map(self.card.further_scores, sources))
        unproven = Standing.DEMO if self.card.cohort.phantom else Standing.TRAINED
        return ModelUse(
            name=self.card.name,
            version=self.version,
            standing=Standing.VALIDATED if validation else unproven,
            validation=validation,
            further_scores=frozenset(further),
            sources=tuple(sorted(sources)),
            basis=self.card.basis(sources),
        )

    def scales_for(self, sources: set[str]) -> Scales:
        """The thresholds and calibrations for an exam from these sources: local ones before training's."""
        found = [self.card.scales(source) for source in sources]
        local = found[0] if found and found[0] and found.count(found[0]) == len(found) else Scales()
        thresholds = self.card.thresholds | local.thresholds
        use = self.use_for(sources)
        if use.validation and ScoreName.COMBINED not in use.further_scores:
            thresholds.pop(ScoreName.COMBINED, None)  # so texture alone ranks her
        return Scales(thresholds=thresholds, calibrations=self.card.calibrations | local.calibrations)

    def _checked_content(self, name: str) -> bytes:
        path = _weights_file(self.folder, name)
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != self.card.checksums.get(name):
            raise InputError(f"{path} is missing or does not match its checksum in the card.")
        return content


def _weights_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"
