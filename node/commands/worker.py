"""`breastrisk worker`"""

import os
from enum import StrEnum
from typing import Annotated

import typer

from node.commands.options import BrokerUrl, Config, Data


class Queue(StrEnum):
    MAMMOGRAPHY = "mammography"
    MRI = "mri"


def worker(
    config: Config = None,
    data: Data = None,
    broker: BrokerUrl = None,
    queue: Annotated[
        Queue | None, typer.Option(help="Take only this kind of study.", show_default="both")
    ] = None,
    device: Annotated[str, typer.Option(help="A torch device, such as cuda:1.")] = "auto",
) -> None:
    """Run one more worker. It needs the node's broker and spool, and nothing else."""
    from engine.terms import Modality
    from node.preflight import check_workers
    from node.settings import load_settings
    from node.spool import Spool
    from node.worker import run

    os.umask(0o077)
    queues = [Modality[queue.name]] if queue else list(Modality)
    settings = load_settings(config, data=data, broker=broker)
    models = list(Spool(settings.data).models.glob("*"))
    check_workers([(queue, device) for queue in queues], models, settings.assessment)
    run(settings, queues, device)
