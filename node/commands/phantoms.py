"""`breastrisk phantoms`"""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Exam(StrEnum):
    MAMMOGRAM = "mammogram"
    MRI = "mri"


def phantoms(
    exam: Annotated[Exam, typer.Argument(help="The kind of study.")],
    out: Annotated[Path, typer.Option(help="The folder to write.")],
    women: Annotated[
        int | None,
        typer.Option(min=1, help="Write a cohort of this many, with its table, in place of one study."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Other seeds give other women.")] = 0,
    look: Annotated[
        list[str] | None, typer.Option(help="A mammography vendor look, or raw. Women take several in turn.")
    ] = None,
    spacing_mm: Annotated[float, typer.Option(min=0.05, max=4, help="A mammogram's pixel size.")] = 2.0,
) -> None:
    """Write synthetic studies with a known truth, to try the node, training and evaluation on."""
    from training.phantoms import identity, mammography, mri, mri_cohort

    looks = look or ["soft"]
    if women and exam is Exam.MAMMOGRAM:
        table = mammography.write_cohort(out, women, seed, looks=looks, spacing_mm=spacing_mm)
    elif women:
        table = mri_cohort.write_cohort(out, women, seed)
    else:
        images = (
            mri.exam(seed)
            if exam is Exam.MRI
            else mammography.mammogram(seed, look=looks[0], spacing_mm=spacing_mm)
        )
        print(f"Wrote {len(identity.write(images, out))} images to {out}.")
        return
    print(f"Wrote {women} women to {out}, with the table {table}.")
