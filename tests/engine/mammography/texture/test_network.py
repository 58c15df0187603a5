import pytest
import torch

from engine.mammography.texture.network import ResNet18
from engine.mammography.texture.risk_factors import RiskFactorNetwork, risk_factors


@pytest.fixture(scope="module")
def encoder():
    return ResNet18()


def test_the_encoder_has_the_size_and_names_of_the_published_resnet18(encoder):
    classifier = 512 * 1000 + 1000
    assert sum(weight.numel() for weight in encoder.parameters()) + classifier == 11_689_512
    assert {"bn1.running_var", "layer1.1.conv2.weight", "layer4.0.downsample.1.bias"} < set(
        encoder.state_dict()
    )


def test_pretrained_weights_load_without_their_classifier_but_not_with_a_layer_missing(encoder):
    weights = encoder.state_dict() | {"fc.bias": torch.zeros(1000), "bn1.bias": torch.full((64,), 3.0)}
    encoder.load_pretrained(weights)
    assert encoder.bn1.bias.eq(3).all()
    del weights["layer2.0.conv1.weight"]
    with pytest.raises(RuntimeError, match="Missing"):
        encoder.load_pretrained(weights)


def test_a_risk_factor_that_never_varied_in_training_has_no_say():
    network = RiskFactorNetwork()
    network.adapt_to(
        risk_factors(texture=[0.1, 0.3], age_years=[50, 69], clips=[0, 0], percent_density=[9, 40])
    )
    logits = network(
        risk_factors(texture=[0.2] * 2, age_years=[60] * 2, clips=[0, 1], percent_density=[20] * 2)
    )
    assert logits[0].item() == pytest.approx(logits[1].item())
