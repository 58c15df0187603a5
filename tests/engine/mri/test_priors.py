"""A phantom woman in two years: what became of each region, and the paper's localisation measure."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.mri_exams import measured
from engine.mri.findings import Change, Plane
from engine.mri.priors import compare_with_prior, overlaps_later_tumour
from engine.mri.scores import UNET_METHOD
from engine.terms import Side
from training.phantoms.mri import Layout, Lesion, field_of_view, scan

GROWN = Lesion(Side.LEFT, 18, growth_mm_per_year=7, place=(0.35, 0.5, 0.25))
NEW = Lesion(Side.LEFT, 12, growth_mm_per_year=12, place=(-0.3, 0.4, -0.3))


def visit(seed, year, plane, side=Side.LEFT):
    grid = field_of_view(plane, (3, 2, 2), side=side)
    exam = scan(seed, lesions=[GROWN, NEW], year=year, grid=grid, times_s=(0, 90))
    return exam, measured(exam.datasets(layout=Layout.ENHANCED))


@pytest.fixture(scope="module")
def now():
    return visit(7, 0, Plane.AXIAL)


@pytest.fixture(scope="module")
def before():
    return visit(7, -1, Plane.SAGITTAL)


@pytest.fixture(scope="module")
def another_woman():
    return visit(8, -1, Plane.AXIAL)[1]


def test_a_region_gets_its_earlier_size_or_has_no_counterpart(now, before):
    compared = compare_with_prior(now[1], before[1])
    grown, new = compared.breasts[Side.LEFT].regions
    assert grown.change.prior_size_mm == pytest.approx(11, abs=2.5)
    assert np.linalg.norm(grown.change.prior_centre_lps_mm - before[0].lesion_centres_lps_mm[0]) < 2
    assert new.change == Change(prior_size_mm=None, prior_centre_lps_mm=None)
    assert compared.prior_date == before[0].visit.day


def test_a_counterpart_that_was_not_reported_then_is_found_in_the_pixels(now, before):
    silent = replace(before[1], breasts={Side.LEFT: replace(before[1].breasts[Side.LEFT], regions=())})
    grown, _ = compare_with_prior(now[1], silent).breasts[Side.LEFT].regions
    assert grown.change.prior_size_mm == pytest.approx(11, abs=2.5)

    breast = now[1].breasts[Side.LEFT]
    by_network = replace(breast, regions=tuple(replace(r, method=UNET_METHOD) for r in breast.regions))
    compared = compare_with_prior(replace(now[1], breasts={Side.LEFT: by_network}), silent)
    assert compared.breasts[Side.LEFT].regions[0].change is None


def test_a_reported_counterpart_gives_its_size_only_by_the_same_method(now, before):
    def by_network(mri, **changes):
        breast = mri.breasts[Side.LEFT]
        regions = tuple(replace(region, method=UNET_METHOD, **changes) for region in breast.regions)
        return replace(mri, breasts={Side.LEFT: replace(breast, regions=regions)})

    def change(mri, prior):
        return compare_with_prior(mri, prior).breasts[Side.LEFT].regions[0].change

    prior = by_network(before[1], size_mm=4.0)
    assert change(by_network(now[1]), prior).prior_size_mm == 4
    assert change(now[1], prior).prior_size_mm == pytest.approx(11, abs=2.5)
    assert change(by_network(now[1]), before[1]) is None


def test_nothing_is_called_new_against_another_womans_breast(now, another_woman):
    compared = compare_with_prior(now[1], another_woman)
    assert [region.change for region in compared.breasts[Side.LEFT].regions] == [None, None]
    assert "could not be aligned" in compared.notes[-1]


def test_nothing_is_called_new_when_the_prior_shows_only_the_other_breast(now):
    compared = compare_with_prior(now[1], visit(7, -1, Plane.SAGITTAL, Side.RIGHT)[1])
    assert [region.change for region in compared.breasts[Side.LEFT].regions] == [None, None]
    assert "does not show the left breast" in compared.notes[-1]


def test_a_region_foretells_only_the_tumour_that_grew_from_it(now, before, another_woman):
    earlier, later = before[1].breasts[Side.LEFT], now[1].breasts[Side.LEFT]
    grown, new = now[0].lesion_masks
    assert overlaps_later_tumour(earlier, earlier.regions, later, grown) is True
    assert overlaps_later_tumour(earlier, earlier.regions, later, new) is False
    stranger = another_woman.breasts[Side.LEFT]
    assert overlaps_later_tumour(stranger, stranger.regions, later, grown) is None
