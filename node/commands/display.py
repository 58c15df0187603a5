"""An assessment as a small table in the terminal."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.assessment import Assessment


def print_assessment(assessment: Assessment, title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from node.wording import describe

    heading = Text(title or assessment.study_uid, style="bold")
    table = Table(title=heading, title_justify="left", show_header=False, box=box.ROUNDED, min_width=72)
    table.add_column(style="dim", no_wrap=True)
    table.add_column(overflow="fold")
    for label, value in (*describe(assessment), *_files(assessment)):
        table.add_row(Text(label), Text(value))
    Console().print(table)


def _files(assessment: Assessment) -> Iterator[tuple[str, str]]:
    if assessment.results:
        yield "Results", f"{len(assessment.results)} DICOM files in {assessment.results[0].path.parent}"
