"""The settings of a training run. config/mri.toml explains each."""

from pydantic import Field, PositiveFloat, PositiveInt

from training.recipes import Section


class GridRecipe(Section):
    slice_mm: float = Field(default=3.0, ge=0.5, le=10)
    pixel_mm: float = Field(default=0.425, ge=0.2, le=5)


class Schedule(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    learning_rate: PositiveFloat


class SegmenterRecipe(Schedule):
    width: PositiveInt = 16
    epochs: PositiveInt = 100
    batches_per_epoch: PositiveInt = 250
    batch_size: int = Field(default=32, ge=2)
    learning_rate: PositiveFloat = 1e-3


class DiagnosticRecipe(Schedule):
    width: PositiveInt = 32
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-3


class RiskRecipe(Schedule):
    folds: int = Field(default=5, ge=2)
    epochs: PositiveInt = 5
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 1e-4


class SplitRecipe(Section):
    risk_share: float = Field(default=0.75, ge=0, le=1)
    validation_share: float = Field(default=0.1, ge=0, le=0.5)


class Recipe(Section):
    name: str = Field(default="MRI one-year risk", min_length=1)
    seed: int = 0
    grid: GridRecipe = GridRecipe()
    split: SplitRecipe = SplitRecipe()
    segmenter: SegmenterRecipe = SegmenterRecipe()
    diagnostic: DiagnosticRecipe = DiagnosticRecipe()
    risk: RiskRecipe = RiskRecipe()
