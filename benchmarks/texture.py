"""The texture ensemble at full size over the five real mammograms, against plain PyTorch and two runtimes.

The contenders take turns on each mammogram and see it once, so ours pays for every new shape as a worker
does. The runtimes first race on a view that fills the frame, and the faster one goes on. Half
precision takes part only on a CPU that has instructions for it.
"""

import argparse
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import shared_data
from benchmarks.texture_bundle import fit_bundle
from benchmarks.texture_runtimes import Ensemble, installed_runtimes
from benchmarks.timing import Row, alternate
from engine.mammography.reading import read_views
from engine.mammography.texture.card import Geometry
from engine.mammography.texture.fast import FastEnsemble, half_precision_of
from engine.mammography.texture.model import TextureModel, load_networks
from engine.mammography.texture.standardization import shuffled_studies, standardize
from engine.options import Options
from engine.study import read_studies
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

OURS, HALF, PLAIN = "ours", "ours in half precision", "plain PyTorch"
TOLERANCE = 1e-4
OPTIONS = Options(device="cpu")


def rows(keep: Path | None = None) -> list[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        folder, what = _mammograms(Path(scratch))
        bundle = fit_bundle(keep or Path(scratch) / "bundle", Geometry())
        bundle = standardize(bundle, shuffled_studies([folder]), OPTIONS).bundle
        model, networks = TextureModel(bundle, OPTIONS), list(load_networks(bundle))
        exams = [model.network_inputs(read_views(study, OPTIONS).views) for study in read_studies([folder])]
    shape = model.geometry.shape
    runtimes = installed_runtimes(networks, shape)

    filled = torch.rand(1, *shape, generator=torch.Generator().manual_seed(0))
    contenders: dict[str, Ensemble] = {OURS: model.ensemble, **runtimes}
    full = alternate({name: partial(run, filled) for name, run in contenders.items()}, rounds=3)
    faster = sorted(runtimes, key=full.__getitem__)[:1]

    contenders = {
        OURS: model.ensemble,
        PLAIN: lambda views: torch.tensor([[network(view[None]) for network in networks] for view in views]),
        **{name: runtimes[name] for name in faster},
    }
    if half := half_precision_of(model.ensemble.device):
        contenders[HALF] = FastEnsemble(networks, shape, model.ensemble.device, half)
    else:
        print("This CPU has no bfloat16 instructions, so half precision is not timed.", file=sys.stderr)
    seconds, logits = _race(contenders, exams)
    _check_agreement(logits)

    def row(work: str, times: Mapping[str, float], ours: str, baseline: str, target: float) -> Row:
        return Row(
            work=work, baseline=baseline, ours_s=times[ours], baseline_s=times[baseline], target=target
        )

    work = f"texture ensemble over {what}"
    return [
        row(f"{work}, fp32", seconds, OURS, PLAIN, 5),
        *(row(f"{work}, fp32", seconds, OURS, name, 2.5) for name in faster),
        *([row(f"{work}, bf16", seconds, HALF, PLAIN, 10)] if half else []),
        *(row("texture ensemble, a view that fills the frame", full, OURS, name, 1) for name in runtimes),
    ]


def _mammograms(scratch: Path) -> tuple[Path, str]:
    if shared_data.DATA.is_dir():
        return shared_data.real_mammograms(), "the five real mammograms"
    for seed in range(5):
        write(mammogram(seed, look="crisp", spacing_mm=0.2), scratch / "phantoms")
    return scratch / "phantoms", "five phantom mammograms"


@torch.inference_mode()
def _race(
    contenders: Mapping[str, Ensemble], exams: Iterable[Tensor]
) -> tuple[Mapping[str, float], dict[str, list[Tensor]]]:
    """Each contender's seconds over all exams, and its logits for each."""
    seconds: Counter[str] = Counter()
    logits: dict[str, list[Tensor]] = defaultdict(list)

    def run(name: str, views: Tensor) -> None:
        logits[name].append(contenders[name](views))

    for views in exams:
        seconds.update(alternate({name: partial(run, name, views) for name in contenders}, rounds=1))
    return seconds, logits


def _check_agreement(logits: Mapping[str, list[Tensor]]) -> None:
    """A fast wrong answer is no result. Errors are relative to the plain networks' largest logit."""
    plain = torch.cat(logits[PLAIN])
    for name, exams in logits.items():
        error = float((torch.cat(exams) - plain).abs().max() / plain.abs().max())
        scores = " ".join(f"{exam.sigmoid().mean():.4f}" for exam in exams)
        print(f"{name}: scores {scores}, largest logit error {error:.1e}", file=sys.stderr)
        if name != HALF and not error <= TOLERANCE:
            raise AssertionError(f"The logits of {name} are not within {TOLERANCE:g} of the plain networks'.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the full-size bundle here")
    print(*rows(parser.parse_args().keep), sep="\n")
