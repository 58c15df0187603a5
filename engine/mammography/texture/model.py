"""A texture bundle at work: a mammogram in, its scores out."""

from collections.abc import Iterator, Sequence
from statistics import fmean

import torch
from torch import Tensor

from engine.bundle import Bundle, ScoreName
from engine.clinical import ClinicalRow
from engine.devices import choose_device
from engine.errors import InputError, NotScored
from engine.mammography.findings import Mammogram, View
from engine.mammography.texture.card import NETWORK_WEIGHTS, RISK_FACTOR_WEIGHTS, read_card
from engine.mammography.texture.fast import FastEnsemble, half_precision_of
from engine.mammography.texture.findings import Texture
from engine.mammography.texture.framing import frame_view, standardise
from engine.mammography.texture.network import TextureNetwork
from engine.mammography.texture.risk_factors import RiskFactorNetwork, risk_factors
from engine.options import Options
from engine.study import Patient
from engine.terms import Side

FLAGGED_PERCENTILE = 90


class TextureModel:
    """Holds the networks on their device, ready for one mammogram after another."""

    def __init__(self, bundle: Bundle, options: Options) -> None:
        self.bundle = bundle
        self.geometry, self.statistics = read_card(bundle)
        processor, precision = choose_device(options.device), torch.float32
        if options.half_precision:
            precision, check = half_precision(processor), self.statistics.rank_check
            if not (check and check.passed and check.processor == processor.type):
                raise InputError(
                    f"Half precision has not been shown to keep women's ranks with {bundle.folder} on "
                    f"{processor.type}. Turn half_precision off, or run "
                    f"`breastrisk standardize --check-half-precision --device {processor.type}`."
                )
        self.ensemble = FastEnsemble(load_networks(bundle), self.geometry.shape, processor, precision)
        self.risk_factor_network = None
        if RISK_FACTOR_WEIGHTS in bundle.card.checksums:
            self.risk_factor_network = RiskFactorNetwork().eval().requires_grad_(False)
            self.risk_factor_network.load_state_dict(bundle.weights(RISK_FACTOR_WEIGHTS))

    def score(self, mammogram: Mammogram, patient: Patient, clinical: ClinicalRow | None) -> Texture:
        """Raises NotScored where the model does not apply."""
        clinical = clinical or ClinicalRow()
        views = [measured.view for measured in mammogram.views]
        breast_scores = self.breast_scores(views)
        score = fmean(breast_scores.values())
        combined = self._combined(score, patient.age_years, clinical.clips, mammogram.percent_density)

        devices = {view.device for view in views}
        scales = self.bundle.scales_for(devices)
        ranked_by, ranked = ScoreName.TEXTURE, score
        if combined is not None and ScoreName.COMBINED in scales.thresholds:
            ranked_by, ranked = ScoreName.COMBINED, combined
        thresholds, calibration = scales.thresholds.get(ranked_by), scales.calibrations.get(ranked_by)
        return Texture(
            model=self.bundle.use_for(devices),
            score=score,
            breast_scores=breast_scores,
            combined_score=combined,
            ranked_by=ranked_by,
            percentile=thresholds.percentile_of(ranked) if thresholds else None,
            in_top_tenth=ranked > thresholds.at(FLAGGED_PERCENTILE) if thresholds else None,
            risk=calibration.risk_of(ranked) if calibration else None,
            risk_horizon_years=calibration.horizon_years if calibration else None,
        )

    def breast_scores(self, views: Sequence[View]) -> dict[Side, float]:
        """For each breast that was imaged, the mean over its views and the networks."""
        return by_breast(views, self.ensemble(self.network_inputs(views)))

    def network_inputs(self, views: Sequence[View]) -> Tensor:
        return torch.stack([self.network_input(view) for view in views])

    def network_input(self, view: View) -> Tensor:
        frame = frame_view(view, self.geometry)
        device = self.statistics.devices.get(view.device)
        if device is None:
            raise NotScored(
                f"The texture model holds no image statistics for the device {view.device}. "
                "Measure them with `breastrisk standardize`."
            )
        if not device.admits(frame.tissue):
            raise NotScored(
                f"The brightness or contrast of the {view.name} image is far from what is usual for "
                f"{view.device}. Its processing may have changed."
            )
        return standardise(frame.pixels, frame.breast, device, self.statistics.training)

    def _combined(
        self, texture: float, age_years: int | None, clips: bool | None, percent_density: float
    ) -> float | None:
        network = self.risk_factor_network
        if network is None or age_years is None or clips is None or not network.covers(age_years):
            return None
        factors = risk_factors(
            texture=texture, age_years=age_years, clips=clips, percent_density=percent_density
        )
        return float(network(factors).sigmoid())


def half_precision(processor: torch.device) -> torch.dtype:
    if (precision := half_precision_of(processor)) is None:
        raise InputError(
            "This CPU has no bfloat16 instructions, so half precision would only be slower. "
            "Leave half_precision off."
        )
    return precision


def load_networks(bundle: Bundle) -> Iterator[TextureNetwork]:
    """The five plain networks, read one at a time."""
    for name in NETWORK_WEIGHTS:
        try:
            network = TextureNetwork.restored(bundle.weights(name))
        except RuntimeError as error:
            raise InputError(f"{name} in {bundle.folder} is not a texture network: {error}") from error
        if not network.is_fitted:
            raise InputError(f"{name} in {bundle.folder} has never been trained.")
        yield network


def by_breast(views: Sequence[View], logits: Tensor) -> dict[Side, float]:
    """Each imaged breast's score from (views, networks) logits."""
    if not logits.isfinite().all():
        raise NotScored("The texture networks gave no finite score for these images.")
    scores = logits.double().sigmoid().mean(1).tolist()
    return {
        side: fmean(score for view, score in zip(views, scores, strict=True) if view.side is side)
        for side in Side
        if any(view.side is side for view in views)
    }
