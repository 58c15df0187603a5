"""Where networks run."""

import torch

from engine.errors import InputError


def choose_device(name: str = "auto") -> torch.device:
    """The torch device of that name; "auto" is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (AssertionError, RuntimeError) as error:
        raise InputError(f"The device {name!r} cannot be used: {error}") from error
