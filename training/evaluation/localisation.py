"""Whether one of the five top regions lay where a cancer was outlined at the next exam (Hirsch et al.)."""

from typing import Any

import pandas as pd

from engine.errors import Refusal
from engine.mri.measure import measure_mri
from engine.mri.priors import overlaps_later_tumour
from engine.pipeline import Assessor
from training.mri.outlines import read_outline
from training.progress import track


def locate(breasts: pd.DataFrame, used: pd.Series, assessor: Assessor) -> pd.Series:
    """1 or 0 for each future cancer whose next exam has images and an outline, and could be registered."""
    outlined = breasts.index[breasts["outline"].notna() & breasts["study"].notna()]
    cancers = breasts[used & (breasts["risk"] == 1) & breasts["next_line"].isin(outlined)]
    pairs = zip(cancers.itertuples(), breasts.loc[cancers["next_line"]].itertuples(), strict=True)
    found = [_is_located(*pair, assessor) for pair in track(pairs, "Locating cancers", len(cancers))]
    return pd.Series(found, cancers.index, float)


def _is_located(row: Any, next_row: Any, assessor: Assessor) -> bool | None:
    try:
        later = measure_mri(next_row.study.read(), assessor.options).breasts.get(row.side)
    except Refusal:
        return None
    findings = assessor.examine(row.study.read(), row.clinical)
    if not (later and findings.mri and findings.mri_scores):
        return None
    tumour = read_outline(next_row.outline, later.dynamic.grid, next_row.study.uid)
    regions = findings.mri_scores.breasts[row.side].top_regions
    return overlaps_later_tumour(findings.mri.breasts[row.side], regions, later, tumour)
