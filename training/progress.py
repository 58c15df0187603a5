"""Progress bars with time left, on standard error."""

import sys
from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

console = Console(stderr=True, markup=False, highlight=False)


def track[T](items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Yield the items while a bar shows how far they have come."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # On a terminal, what is printed meanwhile goes above the bar. In a pipe it must stay in the pipe.
    with Progress(*columns, console=console, redirect_stdout=sys.stdout.isatty()) as progress:
        yield from progress.track(items, total, description=description)
