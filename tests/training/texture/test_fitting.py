import re
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import pytest
import torch
from safetensors.torch import save_file

from engine.errors import InputError
from engine.mammography.texture.network import ResNet18
from training.texture import fitting
from training.texture.fitting import Fitted, Job, fit, score_women
from training.texture.initial import initial_network
from training.texture.learner import Learner


@pytest.fixture
def job(run, recipe, tmp_path):
    recipe = recipe.model_copy(update={"fitting": recipe.fitting.model_copy(update={"epochs": 2})})
    return Job("test", 1, run.curated, recipe, run.loader, tmp_path)


def test_a_killed_fit_resumes_to_the_same_network(job, tmp_path, monkeypatch):
    unbroken = fit(replace(job, folder=tmp_path / "unbroken"))
    train_epoch, epochs = fitting._train_epoch, []

    def killed_once(job, learner, epoch):
        epochs.append(epoch)
        if epochs == [0, 1]:
            monkeypatch.setattr(fitting, "SECONDS_BETWEEN_CHECKPOINTS", 60)
            raise KeyboardInterrupt
        return train_epoch(job, learner, epoch)

    monkeypatch.setattr(fitting, "_train_epoch", killed_once)
    monkeypatch.setattr(fitting, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(job)
    assert Fitted.load(job.checkpoint) is None
    resumed = fit(job)
    assert epochs == [0, 1, 1]
    assert resumed.history.equals(unbroken.history)
    torch.testing.assert_close(
        resumed.network().state_dict(), unbroken.network().state_dict(), rtol=0, atol=0
    )


def test_the_ensemble_keeps_its_best_epoch_and_the_reference_its_last(job, tmp_path, monkeypatch):
    falling = iter([0.9, 0.6] * 2)
    monkeypatch.setattr(fitting, "_aucs", lambda *_: {"all cancers": next(falling)})
    best = fit(job)
    learner = Learner(job.recipe.fitting, job.loader.device)
    best.checkpoint.restore(kept=learner.network)
    again = score_women(job.held_out(), learner, job.loader, job.recipe.fitting.batch_size)
    assert (best.epoch, again.to_dict()) == (1, best.scores[again.index].to_dict())

    recipe = job.recipe.model_copy(
        update={"curation": job.recipe.curation.model_copy(update={"reference_epochs": 2})}
    )
    assert fit(replace(job, recipe=recipe, folder=tmp_path / "reference", is_reference=True)).epoch == 2


def test_the_time_left_counts_the_networks_still_to_come(job, monkeypatch, capsys):
    monkeypatch.setattr(fitting, "time", SimpleNamespace(monotonic=count(step=100).__next__))
    monkeypatch.setattr(fitting, "_train_epoch", lambda *_: 0.5)
    fit(job, later_work=3 * job.work)
    assert re.findall(r"epoch (\d) of 2: .* about (\S+) left", capsys.readouterr().err) == [
        ("1", "0:11:40"),
        ("2", "0:10:00"),
    ]


def test_initial_weights_come_from_a_named_file(tmp_path):
    weights = ResNet18().state_dict() | {"fc.bias": torch.zeros(1000)}
    save_file(weights, tmp_path / "resnet.safetensors")
    assert initial_network(str(tmp_path / "resnet.safetensors")).encoder.conv1.weight.equal(
        weights["conv1.weight"]
    )
    save_file({"other": torch.zeros(1)}, tmp_path / "other.safetensors")
    for name in ("other.safetensors", "absent.safetensors"):
        with pytest.raises(InputError, match="not a ResNet18"):
            initial_network(str(tmp_path / name))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")
def test_cuda_sees_the_cpus_batches_and_fits(job):
    on_gpu = replace(job.loader, device=torch.device("cuda"))
    (views,) = job.loader.read([job.training_views])
    torch.testing.assert_close(on_gpu.plain(views).cpu(), job.loader.plain(views), atol=1e-3, rtol=0)
    assert fit(replace(job, loader=on_gpu)).scores.between(0, 1).all()
