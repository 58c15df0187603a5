import tomllib
from pathlib import Path

import pytest

from engine.errors import InputError
from training.recipes import read_recipe
from training.texture.recipe import Recipe

SHIPPED = Path(__file__).parents[3] / "config" / "texture.toml"


def test_the_shipped_recipe_spells_out_every_default():
    assert tomllib.loads(SHIPPED.read_text()) == Recipe().model_dump(mode="json")
    assert read_recipe(SHIPPED, Recipe) == read_recipe(None, Recipe)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[fitting]\nepoch = 3", "fitting.epoch: unknown key"),
        ("[geometry]\nrow = 3", "geometry.row: unknown key"),
        ("[fitting]\nbatch_size = 1", "fitting.batch_size"),
        ("[fitting]\nlearning_rate = inf", "fitting.learning_rate"),
        ("[curation]\nhealthy_filtered = 10", "curation.healthy_filtered"),
        ("seed = ", "line 1"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(tmp_path, content, message):
    (tmp_path / "recipe.toml").write_text(f"{content}\n")
    with pytest.raises(InputError, match=message):
        read_recipe(tmp_path / "recipe.toml", Recipe)
