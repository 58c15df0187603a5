import weakref

import numpy as np
import pandas as pd
import pytest
import torch

from training.texture.batches import list_views, moved
from training.texture.cache import ViewCache
from training.texture.fitting import epoch_plan
from training.texture.recipe import Augmentation

STILL = {"rotation_degrees": 0, "scale": 0, "shear": 0}


def centres(images):
    """The (row, column) of each image's centre of mass."""
    places = np.indices(images.shape[1:]) + 0.5
    return np.einsum("nrc,arc->na", images, places) / images.sum((1, 2)).numpy()[:, None]


def moved_spot(**limits):
    """Where a spot lands that lies 20 pixels below the middle of the chest wall and 30 out from it."""
    images = torch.zeros(200, 120, 70)
    images[:, 58:62, 28:32] = 1
    result = moved(images, [80] * 200, Augmentation(**STILL | limits), np.random.default_rng(0))
    return (centres(result) - [40, 0]).T


def test_rotation_keeps_distances_and_reaches_fifteen_degrees_either_way():
    down, across = moved_spot(rotation_degrees=15)
    assert np.hypot(down, across) == pytest.approx(np.hypot(20, 30), abs=0.1)
    turns = np.degrees(np.arctan2(down, across) - np.arctan2(20, 30))
    assert (turns.min(), turns.max()) == pytest.approx((-15, 15), abs=1.5)


def test_scaling_keeps_the_breast_in_its_corner():
    down, across = moved_spot(scale=0.2)
    assert (down + 40) / 60 == pytest.approx(across / 30, abs=0.01)
    assert (across.min() / 30, across.max() / 30) == pytest.approx((0.8, 1.2), abs=0.03)


def test_shear_is_horizontal():
    down, across = moved_spot(shear=0.15)
    assert down == pytest.approx(20, abs=0.01)
    assert (across.min(), across.max()) == pytest.approx((27, 33), abs=0.4)


def test_six_epochs_show_each_view_once_in_each_flavor():
    views = pd.DataFrame({"view": range(50)})
    epochs = [epoch_plan(views, epoch, 0, "fold") for epoch in range(6, 12)]
    assert all(sorted(plan["view"]) == list(range(50)) and plan["flavor"].nunique() == 6 for plan in epochs)
    assert len(pd.concat(epochs).drop_duplicates()) == 6 * 50


def test_only_a_few_batches_are_ever_in_memory(run, monkeypatch):
    read, alive = ViewCache.view, weakref.WeakValueDictionary()

    def watched(*arguments):
        view = read(*arguments)
        alive[id(view.layers)] = view.layers
        return view

    monkeypatch.setattr(ViewCache, "view", watched)
    views = list_views(run.intake.women, "views")
    batches = [views[start : start + 2] for start in range(0, len(views), 2)]
    in_memory = [len(alive) for _ in run.loader.read(batches)]
    assert len(in_memory) == len(batches) > 40
    assert 2 <= max(in_memory) <= 3 * 2


@pytest.fixture
def views(run):
    """One view of each device: raw and processed."""
    (stored,) = run.loader.read([list_views(run.intake.women, "views").query("place == 0")])
    return list({view.device: view for view in stored}.values())


def test_without_augmentation_training_sees_what_scoring_sees(run, views):
    rules = Augmentation(flavors=False, **STILL)
    trained_on = run.loader.augmented(views, [0] * 3, rules, np.random.default_rng(0))
    torch.testing.assert_close(trained_on, run.loader.plain(views))


def test_flavors_change_raw_and_processed_views_inside_the_breast_alone(run, views):
    first, second = (
        run.loader.augmented(views, [flavor] * 3, Augmentation(**STILL), np.random.default_rng(0))
        for flavor in (0, 5)
    )
    assert ((first - second).abs().amax((1, 2)) > 0.02).all()
    assert first[run.loader.plain(views) == 0].abs().max() < 1e-5
