"""From a scored cohort to report.html and report.json, and to the attempts on its bundles' cards."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from engine.bundle import Bundle
from engine.errors import InputError
from training.evaluation.figures import Figures, compute_figures
from training.evaluation.operating import Targets
from training.evaluation.report import render
from training.evaluation.scored import Scored
from training.evaluation.standing import attempt
from training.evaluation.summary import summarise

HTML_FILE, JSON_FILE = "report.html", "report.json"


def prepare(out: Path, amended: Sequence[Bundle]) -> None:
    """Fail now, and not after hours of scoring, if the results could not be stored."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"The folder {out} cannot be made: {error.strerror}") from error
    for folder in (out, *(bundle.folder for bundle in amended)):
        if not os.access(folder, os.W_OK):
            raise InputError(f"{folder} cannot be written to.")


def write_report(
    scored: Scored, out: Path, targets: Targets, bundles: Sequence[Bundle] = (), *, record: bool = True
) -> Figures:
    figures = compute_figures(scored, targets)
    attempts = [
        attempt(bundle, scored, columns, record=record)
        for bundle, columns in zip(bundles, scored.bundle_columns, strict=True)
    ]
    figures = replace(figures, standing=attempts)
    figures = replace(figures, summary=summarise(figures))
    numbers = json.dumps(asdict(figures), indent=1, ensure_ascii=False, allow_nan=False, default=dict)
    (out / JSON_FILE).write_text(numbers, encoding="utf-8")
    (out / HTML_FILE).write_text(render(figures), encoding="utf-8")
    return figures
