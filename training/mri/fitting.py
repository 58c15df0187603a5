"""The loop that every MRI network is fitted by."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from engine.errors import InputError
from training.checkpoints import Checkpoint, seeded
from training.mri.recipe import Schedule
from training.progress import track

Batches = Callable[[np.random.Generator], Iterable[Sequence[np.ndarray]]]


@dataclass(frozen=True)
class Run:
    """One stage's folder, with the seed and the device."""

    folder: Path
    seed: int
    device: torch.device

    def fit(
        self,
        name: str,
        network: nn.Module,
        schedule: Schedule,
        batches: Batches,
        loss: Callable[..., Tensor],
        validation_loss: Callable[[], float] | None = None,
    ) -> None:
        """Leave `network` at its epoch of least validation loss, or else its last. Resumes at any epoch."""
        network.to(self.device)
        optimiser = torch.optim.Adam(network.parameters())
        best = copy.deepcopy(network)
        checkpoint = Checkpoint(self.folder / f"{name}.safetensors")
        notes = checkpoint.restore(network=network, best=best, optimiser=optimiser) or {"epochs": 0}
        mixed = self.device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        remaining = range(notes["epochs"], schedule.epochs)
        for epoch in track(remaining, f"Fitting {name}") if remaining else ():
            decay = (1 + math.cos(math.pi * epoch / schedule.epochs)) / 2
            optimiser.param_groups[0]["lr"] = schedule.learning_rate * decay
            for batch in batches(seeded(self.seed, name, epoch)):
                optimiser.zero_grad()
                with torch.autocast(self.device.type, torch.bfloat16, enabled=mixed):
                    value = loss(*(torch.from_numpy(array).to(self.device, torch.float32) for array in batch))
                value.backward()
                optimiser.step()
            if not all(parameter.isfinite().all() for parameter in network.parameters()):
                raise InputError(f"The fit of {name} diverged. Lower its learning_rate.")
            measured = validation_loss() if validation_loss else 0.0
            if measured <= notes.get("least_loss", math.inf):
                best.load_state_dict(network.state_dict())
                notes["least_loss"] = measured
            notes["epochs"] = epoch + 1
            checkpoint.save(notes, network=network, best=best, optimiser=optimiser)
        network.load_state_dict(best.state_dict())
        network.eval()
