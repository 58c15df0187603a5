"""The bundles that a site runs, and the rule that keeps unvalidated scores out of reports."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from engine.assessment import ShadowScore
from engine.bundle import Bundle, Kind, ModelUse, ScoreName, Standing
from engine.clinical import ClinicalRow
from engine.errors import InputError, NotScored
from engine.mammography.findings import Mammogram
from engine.mammography.texture.findings import Texture
from engine.mri.findings import Mri
from engine.mri.scores import MriScores
from engine.options import Options
from engine.study import Patient
from engine.terms import Side

type Values = Iterator[tuple[ScoreName, Side | None, float | None]]
_log = logging.getLogger(__name__)
_TITLES = {Kind.TEXTURE: "texture score", Kind.MRI: "score from the MRI model"}


@dataclass(frozen=True)
class Scored[Scores: (Texture, MriScores)]:
    shown: Scores | None
    notes: tuple[str, ...]
    shadow: tuple[ShadowScore, ...]


class Models:
    """Every bundle of a kind scores each exam. The first that may be shown is, so a successor can run in
    shadow beside the bundle in use. Networks are loaded on first use, and stay."""

    def __init__(self, bundles: Iterable[Path | str | Bundle], options: Options) -> None:
        self.bundles = [bundle if isinstance(bundle, Bundle) else Bundle.open(bundle) for bundle in bundles]
        self._options = options
        self._loaded: dict[Path, Any] = {}

    def score_mammogram(
        self, mammogram: Mammogram, patient: Patient, clinical: ClinicalRow
    ) -> Scored[Texture]:
        devices = {density.view.device for density in mammogram.views}
        return self._score(
            Kind.TEXTURE, devices, (mammogram, patient, clinical), _texture_values, _validated_texture
        )

    def score_mri(self, mri: Mri, patient: Patient, clinical: ClinicalRow) -> Scored[MriScores]:
        protocols = {breast.dynamic.protocol for breast in mri.breasts.values()}
        return self._score(Kind.MRI, protocols, (mri, patient, clinical), _mri_values, _validated_mri)

    def _score[Scores: (Texture, MriScores)](
        self,
        kind: Kind,
        sources: set[str],
        inputs: Sequence[object],
        values: Callable[[Scores], Values],
        validated_part: Callable[[Scores, ModelUse], Scores],
    ) -> Scored[Scores]:
        shown, notes, shadow = None, [], []
        for bundle in (bundle for bundle in self.bundles if bundle.card.kind is kind):
            use = bundle.use_for(sources)
            may_show = self._options.research or use.standing is Standing.VALIDATED
            if not may_show and bundle.card.standing is Standing.VALIDATED:
                notes.append(f"No {_TITLES[kind]}: the model is not validated for this equipment.")
            try:
                scores = self._model(bundle).score(*inputs)
            except NotScored as why:
                notes += [f"No {_TITLES[kind]}. {why}"] if may_show else []
                continue
            except Exception as error:
                if may_show or isinstance(error, InputError):
                    raise
                # A trial must not cost her the report. The message could quote a header.
                _log.error("The bundle %s, in shadow, failed: %s", use.version, type(error).__name__)
                continue
            if may_show and not shown:
                shown = scores if self._options.research else validated_part(scores, use)
            shadow += [
                ShadowScore(
                    bundle_version=use.version,
                    basis=use.basis,
                    sources=use.sources,
                    name=name,
                    side=side,
                    value=value,
                )
                for name, side, value in values(scores)
                if value is not None
            ]
        return Scored(shown, () if shown else tuple(notes), tuple(shadow))

    def _model(self, bundle: Bundle) -> Any:
        if bundle.folder not in self._loaded:
            self._loaded[bundle.folder] = load_model(bundle, self._options)
        return self._loaded[bundle.folder]


def load_model(bundle: Bundle, options: Options) -> Any:
    """The bundle's networks, on their device. Only this loads torch."""
    if bundle.card.kind is Kind.TEXTURE:
        from engine.mammography.texture.model import TextureModel

        return TextureModel(bundle, options)
    from engine.mri.networks.model import MriModel

    return MriModel(bundle, options)


def _validated_texture(texture: Texture, use: ModelUse) -> Texture:
    return texture if ScoreName.COMBINED in use.further_scores else replace(texture, combined_score=None)


def _validated_mri(scores: MriScores, use: ModelUse) -> MriScores:
    if ScoreName.DIAGNOSTIC in use.further_scores:
        return scores
    breasts = {side: replace(breast, diagnostic_score=None) for side, breast in scores.breasts.items()}
    return replace(scores, breasts=breasts)


def _texture_values(texture: Texture) -> Values:
    yield ScoreName.TEXTURE, None, texture.score
    yield ScoreName.COMBINED, None, texture.combined_score


def _mri_values(scores: MriScores) -> Values:
    for side, breast in scores.breasts.items():
        yield ScoreName.DIAGNOSTIC, side, breast.diagnostic_score
        yield ScoreName.ONE_YEAR, side, breast.one_year_score
        yield ScoreName.IMAGES_ONLY, side, breast.images_only_score
