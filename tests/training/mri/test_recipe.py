import tomllib
from pathlib import Path

from training.mri.recipe import Recipe


def test_the_commented_recipe_states_every_default():
    path = Path(__file__).parents[3] / "config" / "mri.toml"
    assert tomllib.loads(path.read_text(encoding="utf-8")) == Recipe().model_dump()
