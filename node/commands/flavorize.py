"""`breastrisk flavorize`"""

from pathlib import Path
from typing import Annotated

import typer


def flavorize(
    paths: Annotated[list[Path], typer.Argument(help="Raw views: files or folders.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The folder to write into.", show_default=False)],
) -> None:
    """Write raw mammograms in all seven flavors, at their own size."""
    from engine.mammography.texture.flavor_files import CONTACT_SHEET, write_flavors
    from engine.options import Options
    from engine.study import index_studies
    from training.progress import track

    index = index_studies(paths)
    files = [path for study in index.studies.values() for path in study.paths]
    result = write_flavors(track(files, "Flavorizing"), out, Options())
    for path in index.damaged:
        print(f"Passed over {path}, which is damaged.")
    for reason, count in result.passed_over.most_common():
        print(f"Files passed over: {count}. {reason}")
    print(f"Wrote {result.views} views in seven flavors under {out}. Compare them in {out / CONTACT_SHEET}.")
