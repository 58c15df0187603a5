"""Where networks run."""

from contextlib import AbstractContextManager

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


def full_precision() -> AbstractContextManager:
    """cuDNN would otherwise round float32 convolutions to TF32, and scores would differ from the CPU's."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
