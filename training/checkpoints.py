"""What lets a killed run go on where it stopped, and end as if it had never been killed.

State is stored as safetensors and JSON, never pickled. Random state is not stored at all: each epoch
begins with `seeded`, so its draws depend only on which epoch it is.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save
from torch import nn
from torch.optim import Optimizer

from engine.errors import InputError
from engine.files import write_durably


def seeded(seed: int, *step: str | int) -> np.random.Generator:
    """Seed torch for this step of a run, such as ("reference", fold, epoch), and give its NumPy generator."""
    entropy = int.from_bytes(hashlib.sha256(json.dumps([seed, *map(str, step)]).encode()).digest()[:8])
    torch.manual_seed(entropy)
    return np.random.default_rng(entropy)


def write_work_file(path: Path, content: bytes) -> None:
    """Durably, making its folder. A full disk is the user's to mend, so the error names the place."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_durably(path, content)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error


def claim_folder(folder: Path, inputs: Mapping[str, Any]) -> None:
    """Tie a work folder to the inputs (JSON values, by name) that its run began with, and refuse others."""
    path = folder / "inputs.json"
    content = json.dumps(dict(inputs), indent=1)
    if not path.is_file():
        write_work_file(path, content.encode())
    before, now = json.loads(path.read_bytes()), json.loads(content)
    if changed := sorted(name for name in before | now if before.get(name) != now.get(name)):
        raise InputError(
            f"{folder} holds a run with other inputs (changed: {', '.join(changed)}). "
            "Put them back to resume that run, or move that folder away to start afresh."
        )


@dataclass(frozen=True)
class Checkpoint:
    """One file with the state of named networks and optimisers, and notes such as the epoch."""

    path: Path

    def save(self, notes: Mapping[str, Any], **parts: nn.Module | Optimizer) -> None:
        tensors = {
            f"{name}/{key}": tensor.detach().cpu().contiguous()
            for name, part in parts.items()
            for key, tensor in _tensors_of(part).items()
        }
        write_work_file(self.path, save(tensors, metadata={"notes": json.dumps(dict(notes))}))

    def notes(self) -> dict[str, Any] | None:
        """None when nothing has been saved yet."""
        if not self.path.is_file():
            return None
        with safe_open(self.path, "pt") as file:
            return json.loads(file.metadata()["notes"])

    def restore(self, **parts: nn.Module | Optimizer) -> dict[str, Any] | None:
        """Load these parts and give the notes. None, with the parts untouched, when nothing was saved."""
        if not self.path.is_file():
            return None
        stored: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
        for key, tensor in load_file(self.path).items():
            name, _, inner_key = key.partition("/")
            stored[name][inner_key] = tensor
        for name, part in parts.items():
            _load_into(part, stored[name])
        return self.notes()


def _tensors_of(part: nn.Module | Optimizer) -> dict[str, torch.Tensor]:
    if isinstance(part, nn.Module):
        return part.state_dict()
    state = part.state_dict()["state"]
    return {f"{index}/{key}": tensor for index, moments in state.items() for key, tensor in moments.items()}


def _load_into(part: nn.Module | Optimizer, tensors: Mapping[str, torch.Tensor]) -> None:
    if isinstance(part, nn.Module):
        part.load_state_dict(tensors)
        return
    parameters = [parameter for group in part.param_groups for parameter in group["params"]]
    state: dict[int, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, tensor in tensors.items():
        index, _, name = key.partition("/")
        like = parameters[int(index)]
        # Fused optimisers pair a moment with its parameter by memory order, so channels-last must carry over.
        state[int(index)][name] = (
            torch.empty_like(like).copy_(tensor) if tensor.shape == like.shape else tensor
        )
    part.load_state_dict(part.state_dict() | {"state": state})
