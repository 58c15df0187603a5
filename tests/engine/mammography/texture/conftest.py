import pytest
import torch

from benchmarks.texture_bundle import fit_bundle
from engine.bundle import CARD_FILE, Bundle
from engine.mammography.texture import model
from engine.mammography.texture.card import NETWORK_WEIGHTS, REDUCED


@pytest.fixture(scope="session")
def fitted_bundle(tmp_path_factory):
    """Five different networks at reduced geometry, with statistics for the soft look. Do not change it."""
    return fit_bundle(tmp_path_factory.mktemp("texture"), REDUCED)


@pytest.fixture
def bfloat16_cpu(monkeypatch):
    """Where the CPU lacks the instructions, torch does the same arithmetic slowly, so one network must do."""
    monkeypatch.setattr(model, "NETWORK_WEIGHTS", NETWORK_WEIGHTS[:1])
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": True})


@pytest.fixture
def bundle(fitted_bundle, tmp_path):
    """The same with a card of its own."""
    folder = tmp_path / "bundle"
    folder.mkdir()
    for weights in fitted_bundle.folder.glob("*.safetensors"):
        (folder / weights.name).symlink_to(weights)
    (folder / CARD_FILE).write_text(fitted_bundle.card.model_dump_json())
    return Bundle.open(folder)
