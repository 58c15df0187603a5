"""The networks on a GPU, against plain PyTorch with autocast. Needs torch and numpy alone.

Weights and pixels are random, which does not change the time. `--device cpu` is a small run that checks
the script, and its times mean nothing.
"""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks import unet
from benchmarks.timing import Row, alternate
from engine.mammography.texture.fast import FastEnsemble, half_precision_of
from engine.mammography.texture.network import TextureNetwork
from engine.mri.networks.streaming import StreamingUNet

SIZES = {"cuda": ((1194, 938), (112, 509, 509)), "cpu": ((150, 118), (24, 45, 45))}
MAMMOGRAM_S, MRI_S = 0.05, 1.0  # the most that each may take on an H100
ROUNDS = 7
BASELINE, PLAIN, ALLOWED = "plain PyTorch with autocast", "plain PyTorch, no TF32", "the time allowed"
type Aim = tuple[str, str, float]  # our contender, its baseline, and the least speed-up


def random_network(seed: int, views: Tensor) -> TextureNetwork:
    """Its batch norms have seen these views, so that every layer passes a signal on."""
    torch.manual_seed(seed)
    network = TextureNetwork()
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm1d | nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.normal_(layer.bias, std=0.2)
    with torch.no_grad():
        network(views)
    return network.eval()


def breast_views(shape: tuple[int, int], scale: float = 1) -> Tensor:
    """Four half-ellipses of noise, of a medium to large breast's share of the frame."""
    down, across = torch.linspace(0, 1 / scale, shape[0])[:, None], torch.linspace(0, 1 / scale, shape[1])
    sizes = (0.62, 0.42), (0.64, 0.43), (0.72, 0.45), (0.74, 0.44)
    breasts = torch.stack(
        [(2 * down / height - 1) ** 2 + (across / depth) ** 2 < 1 for height, depth in sizes]
    )
    return torch.rand(breasts.shape, generator=torch.Generator().manual_seed(0)) * breasts


@torch.inference_mode()
def texture_rows(device: torch.device) -> list[Row]:
    """Both sides take the views from the CPU and bring the logits back, which waits for the GPU.

    Each round has breasts of a new size, so ours pays for every new shape as a worker does.
    """
    shape = SIZES[device.type][0]
    exams = [breast_views(shape, scale) for scale in torch.linspace(0.9, 1.1, ROUNDS + 1).tolist()]
    networks = [random_network(seed, exams[0][:2, :256, :256]) for seed in range(5)]
    full = FastEnsemble(networks, shape, device)
    half = FastEnsemble(networks, shape, device, half_precision_of(device) or torch.float32)
    networks = [network.to(device, memory_format=torch.channels_last) for network in networks]

    def plain(views: Tensor) -> Tensor:
        views = views.to(device)
        return torch.stack([network(views) for network in networks], 1).cpu()

    ensembles = {
        "half": half,
        "fp32": full,
        BASELINE: _tuned(plain, device),
        PLAIN: _tuned(plain, device, False),
    }
    contenders = {name: map(run, exams).__next__ for name, run in ensembles.items()}
    aims = [("half", BASELINE, 2), ("half", PLAIN, 10), ("half", ALLOWED, 1), ("fp32", ALLOWED, 1)]
    work = f"texture ensemble, four views of {shape[0]}×{shape[1]}"
    return _rows(work, contenders, aims, device, MAMMOGRAM_S)


def unet_rows(device: torch.device) -> list[Row]:
    shape = SIZES[device.type][1]
    network = unet.random_unet().to(device, memory_format=torch.channels_last_3d)  # as tensor cores take it
    streaming = StreamingUNet(network)
    channels, masks = torch.randn(3, *shape).numpy(), unet.breasts(shape)
    contenders = {
        "fp32": lambda: [streaming.logits(channels, mask) for mask in masks],
        BASELINE: _tuned(lambda: unet.in_slabs(network, channels), device),
    }
    aims = [("fp32", BASELINE, 2), ("fp32", ALLOWED, 1)]
    return _rows(f"U-Net over {'×'.join(map(str, shape))} voxels", contenders, aims, device, MRI_S)


def _tuned(plain: Callable, device: torch.device, autocast: bool = True) -> Callable:
    """With the kernels that cuDNN finds fastest, and in fp32 without rounding to TF32."""
    searching = torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=False)
    return searching(torch.autocast(device.type, enabled=autocast and device.type == "cuda")(plain))


def _rows(work: str, contenders: dict, aims: list[Aim], device: torch.device, budget_s: float) -> list[Row]:
    alternate(contenders, rounds=1)
    seconds = alternate(contenders, rounds=ROUNDS if device.type == "cuda" else 1) | {ALLOWED: budget_s}
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"
    return [
        Row(
            work=f"{work}, {ours}, {name}",
            baseline=other,
            ours_s=seconds[ours],
            baseline_s=seconds[other],
            target=target,
        )
        for ours, other, target in aims
    ]


def rows(device: str = "cuda") -> list[Row]:
    """None without a GPU."""
    if device != "cpu" and not torch.cuda.is_available():
        return []
    return texture_rows(torch.device(device)) + unet_rows(torch.device(device))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    print("\n".join(map(str, rows(parser.parse_args().device))) or "There is no GPU here.")
