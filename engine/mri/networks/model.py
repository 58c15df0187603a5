"""A bundle's MRI networks at work on an exam."""

from dataclasses import replace

from pydantic import ValidationError
from torch import nn

from engine.bundle import Bundle, Scales, ScoreName
from engine.clinical import ClinicalRow
from engine.devices import choose_device
from engine.errors import InputError, NotScored
from engine.mri.findings import Breast, Mri
from engine.mri.follow_up import HIGHER_PERCENTILE, advise, risk_group, stricter, why_no_score
from engine.mri.networks.card import Geometry, InputKind, Stage
from engine.mri.networks.classifier import UNKNOWN_DEMOGRAPHICS, Classifier, demographics, mean_scores
from engine.mri.networks.concerns import ProbabilityMap
from engine.mri.networks.sagittal import SagittalView
from engine.mri.networks.streaming import StreamingUNet
from engine.mri.networks.unet import UNet
from engine.mri.networks.volumes import BreastVolume, breast_volumes, sagittal_views
from engine.mri.networks.windows import probability_of, top_windows, window_features
from engine.mri.scores import BreastScores, MriScores, RiskGroup
from engine.options import Options
from engine.study import Patient


class MriModel:
    """Holds the networks of the stages that were trained, and gives only what those give."""

    def __init__(self, bundle: Bundle, options: Options) -> None:
        self.bundle = bundle
        self._device = choose_device(options.device)
        try:
            self._geometry = Geometry.model_validate(bundle.card.geometry)
        except ValidationError as error:
            raise InputError(
                f"{bundle.folder} is not an MRI bundle that this version can use: {error}"
            ) from error
        self._segmenter = StreamingUNet(self._loaded(Stage.SEGMENTER, UNet(self._geometry.segmenter_width)))
        self._diagnostic, self._risk = (
            [
                self._loaded(name, Classifier(self._geometry.classifier_width))
                for name in sorted(bundle.card.checksums)
                if name.startswith(stage)
            ]
            for stage in (Stage.DIAGNOSTIC, Stage.RISK)
        )

    def score(self, mri: Mri, patient: Patient, clinical: ClinicalRow | None = None) -> MriScores:
        """Raises `NotScored` for an exam that the networks did not learn from the like of."""
        for side in mri.breasts:
            if (kind := InputKind.of(mri, side)) not in self._geometry.kinds:
                raise NotScored(f"It was not trained on this kind of exam ({kind}).")
        clinical = clinical or ClinicalRow()
        if mri.implant:
            clinical = clinical.model_copy(update={"implant": True})
        protocols = {breast.dynamic.protocol for breast in mri.breasts.values()}
        scales = self.bundle.scales_for(protocols)
        views = sagittal_views(mri, self._geometry.slice_mm, self._geometry.pixel_mm)
        breasts = {
            side: self._score_breast(mri.breasts[side], views[side], volume, patient, clinical, scales)
            for side, volume in breast_volumes(mri, views).items()
        }
        groups = {side: scores.group for side, scores in breasts.items() if scores.group}
        found = any(_finds_something(scores, scales) for scores in breasts.values())
        cut_off = any(breast.fibroglandular_volume_ml is None for breast in mri.breasts.values())
        for side, advice in advise(groups, clinical, found=found, cut_off=cut_off).items():
            breasts[side] = replace(breasts[side], follow_up=advice.follow_up, note=advice.note)
        follow_up = stricter({side: scores.follow_up for side, scores in breasts.items()}, clinical)
        return MriScores(model=self.bundle.use_for(protocols), breasts=breasts, follow_up=follow_up)

    def _score_breast(
        self,
        breast: Breast,
        view: SagittalView,
        volume: BreastVolume,
        patient: Patient,
        clinical: ClinicalRow,
        scales: Scales,
    ) -> BreastScores:
        probability = probability_of(self._segmenter, volume)
        windows = top_windows(probability)
        note = why_no_score(breast.side, patient, clinical)
        diagnostic = one_year = images_only = group = None
        if self._diagnostic and not why_no_score(breast.side, patient, clinical, one_year=False):
            features = window_features(self._segmenter, volume, windows)[None]
            hers = demographics(patient.age_years, clinical)[None]
            diagnostic = mean_scores(self._diagnostic, features, hers).item()
            if self._risk and not note:
                one_year = mean_scores(self._risk, features, hers).item()
                images_only = mean_scores(self._risk, features, UNKNOWN_DEMOGRAPHICS[None]).item()
                group = risk_group(one_year, scales.thresholds[ScoreName.ONE_YEAR])
        calibration = scales.calibrations.get(ScoreName.ONE_YEAR)
        stored = ProbabilityMap(breast, view, probability)
        return BreastScores(
            regions=stored.regions(must_point=group is RiskGroup.HIGHER),
            top_regions=stored.squares(windows),
            bands=stored.bands(),
            diagnostic_score=diagnostic,
            one_year_score=one_year,
            images_only_score=images_only,
            one_year_risk=calibration.risk_of(one_year) if calibration and one_year is not None else None,
            group=group,
            follow_up=None,
            note=note
            if self._risk
            else "No one-year score: this model's risk networks have not been trained.",
        )

    def _loaded[Network: nn.Module](self, name: str, network: Network) -> Network:
        try:
            network.load_state_dict(self.bundle.weights(name))
        except RuntimeError as error:
            raise InputError(f"The {name} weights in {self.bundle.folder} do not fit its card.") from error
        return network.to(self._device).eval()


def _finds_something(scores: BreastScores, scales: Scales) -> bool:
    """Any region, or a diagnostic score over one half or in the top tenth of screened breasts."""
    usual = scales.thresholds.get(ScoreName.DIAGNOSTIC)
    limit = min(0.5, usual.at(HIGHER_PERCENTILE)) if usual else 0.5
    return bool(scores.regions) or (scores.diagnostic_score or 0) > limit
