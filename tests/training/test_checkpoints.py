import pytest
import torch
from torch import nn

from engine.errors import InputError
from training.checkpoints import Checkpoint, claim_folder, seeded, write_work_file


def fit(path, epochs):
    seeded(1, "start")
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Dropout(0.5))
    network.to(memory_format=torch.channels_last)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    checkpoint = Checkpoint(path)
    notes = checkpoint.restore(network=network, optimiser=optimiser) or {"done": 0}
    for epoch in range(notes["done"], epochs):
        batch = torch.from_numpy(seeded(1, epoch).random((2, 3, 5, 5), dtype="float32"))
        optimiser.zero_grad()
        network(batch).square().mean().backward()
        optimiser.step()
        checkpoint.save({"done": epoch + 1}, network=network, optimiser=optimiser)
    return network.state_dict()


def test_a_resumed_run_ends_exactly_like_an_unbroken_one(tmp_path):
    early = fit(tmp_path / "broken", 2)
    resumed, unbroken = fit(tmp_path / "broken", 4), fit(tmp_path / "whole", 4)
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)
    assert not torch.equal(early["0.weight"], resumed["0.weight"])


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_work_file(tmp_path / "state", b"old")
    with pytest.raises(TypeError):
        write_work_file(tmp_path / "state", "not bytes")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"state": b"old"}


def test_a_place_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="state cannot be written"):
        write_work_file(tmp_path / "file" / "state", b"")


def test_a_work_folder_refuses_other_inputs_and_names_them(tmp_path):
    claim_folder(tmp_path, {"recipe": {"epochs": (1, 2)}, "cohort": "abc"})
    claim_folder(tmp_path, {"recipe": {"epochs": (1, 2)}, "cohort": "abc"})
    with pytest.raises(InputError, match=r"changed: cohort\)"):
        claim_folder(tmp_path, {"recipe": {"epochs": (1, 2)}, "cohort": "xyz"})
