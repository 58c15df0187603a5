"""Options that the node's commands share."""

from pathlib import Path
from typing import Annotated

import typer

Config = Annotated[Path | None, typer.Option(help="The site's settings file.", show_default=False)]
Data = Annotated[
    Path | None, typer.Option(help="The node's folder.", show_default="~/.local/share/breastrisk")
]
BrokerUrl = Annotated[str | None, typer.Option("--broker", help="A Redis URL.", show_default="embedded")]
