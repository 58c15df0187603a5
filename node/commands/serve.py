"""`breastrisk serve`"""

import os
import signal
import threading
from pathlib import Path
from typing import Annotated

import typer

from node.commands.options import BrokerUrl, Config, Data


def serve(
    config: Config = None,
    port: Annotated[int | None, typer.Option(help="The DICOM port.", show_default="11112")] = None,
    data: Data = None,
    send_to: Annotated[
        list[str] | None,
        typer.Option(metavar="AET@HOST:PORT", help="Where results go; a URL means STOW-RS. May be repeated."),
    ] = None,
    quiet_seconds: Annotated[float | None, typer.Option(help="Set every quiet period to this.")] = None,
    broker: BrokerUrl = None,
    model: Annotated[list[Path] | None, typer.Option(help="A model bundle. May be repeated.")] = None,
    research: Annotated[
        bool, typer.Option("--research", help="Show scores that are not validated, and mark every result.")
    ] = False,
) -> None:
    """Run the node: listener, workers, delivery and console."""
    stop = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: stop.set())
    os.umask(0o077)

    from node.service import running
    from node.settings import load_settings

    settings = load_settings(
        config,
        port=port,
        data=data,
        destinations=[{"address": address, "research": research} for address in send_to or ()] or None,
        quiet_seconds=quiet_seconds,
        broker=broker,
        models=model or None,
        assessment={"research": research or None},
    )
    with running(settings):
        while not stop.wait(0.2):  # a signal that lands on another thread is handled only when this one wakes
            pass
