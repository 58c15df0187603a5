"""`breastrisk evaluate`"""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from engine.errors import InputError
from node.commands.options import Config

if TYPE_CHECKING:
    from engine.bundle import Bundle
    from training.evaluation.readings import Shadow


def _option(value: str, meaning: str, least: float | None = None, most: float | None = None) -> Any:
    return typer.Option(metavar=value, help=meaning, min=least, max=most)


def evaluate(
    table: Annotated[
        Path, typer.Argument(help="The cohort or the scores, CSV or Excel.", show_default=False)
    ],
    out: Annotated[Path, _option("DIR", "The folder for report.html and report.json.")],
    further_scores: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="column")] = None,
    model: Annotated[list[Path] | None, _option("BUNDLE", "A model bundle. May be repeated.")] = None,
    dicom: Annotated[Path | None, _option("DIR", "The DICOM folder, if not the table's own.")] = None,
    shadow: Annotated[bool, typer.Option("--shadow", help="Use the node's scores, not images.")] = False,
    score: Annotated[list[str] | None, _option("COLUMN...", "One or more columns of scores.")] = None,
    risk: Annotated[list[str] | None, _option("COLUMN", "A column of absolute risks, from 0 to 1.")] = None,
    outcome: Annotated[str | None, _option("COLUMN", "The column that says who developed cancer.")] = None,
    consecutive: Annotated[
        bool, typer.Option("--consecutive", help="The table is everyone screened.")
    ] = False,
    horizon: Annotated[float | None, _option("YEARS", "The period that risks are for.", 0.1, 50)] = None,
    percentile: Annotated[list[float] | None, _option("P", "A percentile to act at.", 1, 99.9)] = None,
    npv: Annotated[list[float] | None, _option("FRACTION", "A target NPV.", 0, 1)] = None,
    ppv: Annotated[list[float] | None, _option("FRACTION", "A target PPV.", 0, 1)] = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave out rows that cannot be read.")
    ] = False,
    record: Annotated[bool, typer.Option(help="Record the attempt in each bundle's card.")] = True,
    config: Config = None,
    data: Annotated[Path | None, _option("DIR", "The node's data folder, for --shadow.")] = None,
) -> None:
    """Find out whether a score works on your women, and validate a bundle if it does."""
    if further_scores and not score:
        raise InputError(f"{further_scores[0]} needs an option before it: only --score takes several values.")
    if model and outcome:
        raise InputError(
            "A bundle is never judged by imported outcomes and scores. Give --model or --outcome."
        )
    if not model and not (outcome and (score or risk)):
        raise InputError("Name a bundle with --model, or the table's columns with --score and --outcome.")
    if ((shadow or dicom) and not model) or (shadow and dicom) or (data and not shadow):
        raise InputError("With --model, the scores come from either --dicom DIR or --shadow [--data DIR].")

    from engine.bundle import Bundle
    from training.evaluation.imported import read_scores
    from training.evaluation.operating import Targets
    from training.evaluation.request import Request
    from training.evaluation.run import HTML_FILE, prepare, write_report

    bundles = [Bundle.open(folder) for folder in model or ()]
    prepare(out, bundles if record else ())
    request = Request(
        scores=(*(score or ()), *(further_scores or ())),
        risks=tuple(risk or ()),
        horizon_years=horizon,
        consecutive=consecutive,
        skip_bad_rows=skip_bad_rows,
    )
    if outcome:
        scored = read_scores(table, outcome, request)
    else:
        from node.settings import load_settings
        from training.evaluation.readings import Images
        from training.evaluation.scoring import score_cohort

        settings = load_settings(config, data=data)
        options = settings.assessment
        source = (
            _shadow(settings.data, bundles[0])
            if shadow
            else Images(dicom or table.parent, bundles, options, out)
        )
        scored = score_cohort(table, bundles, source, request, options.population)
    chosen = {"percentiles": percentile, "npv": npv, "ppv": ppv}
    targets = Targets(**{name: tuple(values) for name, values in chosen.items() if values})
    figures = write_report(scored, out, targets, bundles, record=record)
    print(textwrap.fill(figures.summary, 100), f"The report is {out / HTML_FILE}", sep="\n\n")


def _shadow(data: Path, bundle: Bundle) -> Shadow:
    """Only the studies of the bundle's modality, as a woman may have had others on the same day."""
    from datetime import date

    from engine.bundle import Kind
    from engine.study import StoredStudy
    from engine.terms import Modality
    from node.ledger import Ledger
    from training.evaluation.readings import Shadow, reading_of

    modality = Modality.MAMMOGRAPHY if bundle.card.kind is Kind.TEXTURE else Modality.MRI
    readings = {}
    with Ledger(data) as ledger:
        for study, result in ledger.assessed():
            if (assessment := result.typed()).modality is not modality:
                continue
            stored = StoredStudy(
                uid=study.uid,
                patient_id=study.patient_id,
                birth_date=None,
                accession_number=study.accession_number,
                date=date.fromisoformat(study.study_date) if study.study_date else None,
                paths=[],
            )
            readings[stored] = reading_of(assessment)
    return Shadow(readings)
