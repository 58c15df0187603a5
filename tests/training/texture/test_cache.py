import pytest
import torch

from training.archive import studies_with
from training.texture import cache
from training.texture.cache import ViewCache


def test_a_study_is_decoded_once_until_its_geometry_changes(source, recipe, tmp_path):
    study = studies_with(source.dicom)[:1]
    views = ViewCache(tmp_path, recipe.geometry)
    (name,) = views.fill(study, processes=1)
    written = (tmp_path / name).stat().st_ino
    assert views.fill(study, processes=1) == [name]
    assert (tmp_path / name).stat().st_ino == written
    assert ViewCache(tmp_path, recipe.geometry.model_copy(update={"rows": 30})).fill(study, 1) != [name]


@pytest.mark.slow
def test_several_processes_store_what_one_does(source, recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "STUDIES_WORTH_A_PROCESS", 1)
    studies = studies_with(source.dicom)[:6]
    one, several = (ViewCache(tmp_path / name, recipe.geometry) for name in ("one", "several"))
    names = one.fill(studies, processes=1)
    assert several.fill(studies, processes=2) == names
    for name in names:
        torch.testing.assert_close(several.view(name, 0).layers, one.view(name, 0).layers, equal_nan=True)
