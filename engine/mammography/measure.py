"""A mammogram's density: for each view, each breast and the woman."""

from statistics import fmean

from engine.mammography import categories
from engine.mammography.findings import Mammogram, View, ViewDensity
from engine.mammography.reading import read_views
from engine.mammography.tissues import segment
from engine.options import Options
from engine.study import Study
from engine.terms import Side

METHOD = "Dense area by the built-in tissue network, without pectoral muscle"


def measure_mammogram(study: Study, options: Options) -> Mammogram:
    """A breast's density is the mean of its views, and the woman's of her breasts. Raises Refusal."""
    reading = read_views(study, options)
    views = tuple(measure_view(view) for view in reading.views)
    breasts = {
        side: fmean(found)
        for side in Side
        if (found := [each.percent_density for each in views if each.view.side is side])
    }
    percent_density = fmean(breasts.values())
    cut_points = options.density_cut_points_pct or categories.DEFAULT_CUT_POINTS_PCT
    return Mammogram(
        views=views,
        breast_density_pct=breasts,
        percent_density=percent_density,
        category=categories.category(percent_density, cut_points),
        plausible_categories=categories.plausible_categories(percent_density, cut_points),
        is_screening=reading.is_screening,
        method=METHOD,
        left_out=reading.left_out,
        notes=reading.notes,
    )


def measure_view(view: View) -> ViewDensity:
    pectoral, dense = segment(view)
    dense_pixels, breast_pixels = int(dense.sum()), int((view.breast & ~pectoral).sum())
    pixel_cm2 = view.spacing_mm and (view.spacing_mm / 10) ** 2
    return ViewDensity(
        view=view,
        pectoral=pectoral,
        dense=dense,
        percent_density=100 * dense_pixels / breast_pixels,
        dense_area_cm2=pixel_cm2 and dense_pixels * pixel_cm2,
        breast_area_cm2=pixel_cm2 and breast_pixels * pixel_cm2,
    )
