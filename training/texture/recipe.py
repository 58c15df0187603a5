"""How a texture ensemble is trained. The defaults are the paper's; config/texture.toml explains each."""

from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from engine.mammography.texture.card import Geometry
from training.recipes import Section

IMAGENET_WEIGHTS = "timm/resnet18.a1_in1k"
NO_WEIGHTS = "none"
Share = Annotated[float, Field(ge=0, lt=1)]


class Curation(Section):
    least_follow_up_years: NonNegativeFloat = 2
    controls_per_cancer: PositiveInt = 20
    age_difference_years: NonNegativeInt = 1
    reference_epochs: NonNegativeInt = 40
    healthy_filtered: Share = 0.10
    cancers_filtered: Share = 0.04


class Augmentation(Section):
    flavors: bool = True
    rotation_degrees: float = Field(default=15, ge=0, le=90)
    scale: Share = 0.2
    shear: Share = 0.15


class Fitting(Section):
    initial_weights: str = IMAGENET_WEIGHTS
    epochs: PositiveInt = 40
    batch_size: int = Field(default=10, ge=2)  # batch normalisation needs two
    learning_rate: PositiveFloat = 1e-5
    dropout: tuple[Share, Share] = (0.5, 0.25)
    mixed_precision: bool = True


class Recipe(Section):
    name: str = Field(default="Mammographic texture", min_length=1, max_length=64)
    seed: NonNegativeInt = 0
    geometry: Geometry = Geometry()
    curation: Curation = Curation()
    augmentation: Augmentation = Augmentation()
    fitting: Fitting = Fitting()
