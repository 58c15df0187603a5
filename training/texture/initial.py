"""The weights that a network starts from."""

import math
from functools import cache

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from engine.errors import InputError
from engine.mammography.texture.network import ResNet18, TextureNetwork
from training.texture.recipe import IMAGENET_WEIGHTS, NO_WEIGHTS


def initial_network(weights: str) -> TextureNetwork:
    """`weights` is the recipe's `initial_weights`. The head is random."""
    network = TextureNetwork()
    if weights == NO_WEIGHTS:
        _start_as_filter_bank(network.encoder)
        return network
    try:
        network.encoder.load_pretrained(load_file(_download() if weights == IMAGENET_WEIGHTS else weights))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise InputError(
            f"The initial weights {weights} are not a ResNet18's .safetensors file: {str(error)[:200]}"
        ) from error
    return network


@cache
def _download() -> str:
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download(IMAGENET_WEIGHTS, "model.safetensors")
    except Exception as error:  # the hub's errors have no common base
        raise InputError(
            f"{IMAGENET_WEIGHTS} could not be downloaded ({error}). Fetch its model.safetensors on another "
            "machine, and give that file's path as initial_weights in the recipe."
        ) from error


@torch.no_grad()
def _start_as_filter_bank(encoder: ResNet18) -> None:
    """Begin with random mixtures of pooled Gabor responses, the classic texture features.

    Random filters answer mostly to brightness, and a short run ends before they have learnt to see texture.
    """
    encoder.conv1.weight.copy_(_gabor_filters()[:, None])
    for block in encoder.blocks:
        if block.downsample:  # average the pixels that the shortcut would only sample
            block.conv1.weight.copy_(block.downsample.get_parameter("0.weight"))
            nn.init.dirac_(block.conv2.weight)
            block.downsample.get_parameter("1.weight").zero_()
        else:  # the identity
            block.bn2.weight.zero_()


def _gabor_filters() -> Tensor:
    """(64, 7, 7): eight directions, four wavelengths in pixels and two phases, each of mean 0 and norm 1."""
    down, across = torch.arange(-3.0, 4)[:, None], torch.arange(-3.0, 4)
    kinds = torch.arange(8) * math.pi / 8, torch.tensor([2.8, 3.8, 5.2, 7]), torch.tensor([0, math.pi / 2])
    direction, wavelength, phase = torch.cartesian_prod(*kinds).T[..., None, None]
    window = torch.exp(-(down**2 + across**2) / 8)
    waves = torch.cos(math.tau * (across * direction.cos() + down * direction.sin()) / wavelength + phase)
    filters = window * (waves - (window * waves).sum((1, 2), keepdim=True) / window.sum())
    return filters / filters.norm(dim=(1, 2), keepdim=True)
