"""A Celery worker. It needs the broker and the spool, and never opens the ledger."""

import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from celery import current_app, shared_task, signals

from engine.terms import Modality
from node.broker import TASK, celery_app, queue_name
from node.logs import configure, log
from node.settings import Settings
from node.spool import Spool

if TYPE_CHECKING:
    from node.tasks import Runner


def run(settings: Settings, queues: Sequence[Modality], device: str) -> None:
    configure(settings.log_level)
    # For the pool's process. NumPy's idle threads spin, and would take the cores from other workers.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app = celery_app(settings)
    # The folder transport takes a message by moving it here, which is atomic only within one file system.
    tempfile.tempdir = str(Spool(settings.data).taken)
    role = {"data": settings.data, "queues": list(queues), "device": device, "log_level": settings.log_level}
    app.conf.update(include=[__name__], role=role)
    worker = app.Worker(
        queues=[queue_name(queue) for queue in queues],
        quiet=True,
        without_gossip=True,
        without_heartbeat=True,
        without_mingle=True,
    )
    worker.start()
    sys.exit(worker.exitcode)


@cache
def _runner() -> Runner:
    # Only the pool's process, which is spawned, loads the engine and the models.
    from node.tasks import Runner

    role = current_app.conf.role
    configure(role["log_level"])
    return Runner(Path(role["data"]), role["queues"], role["device"])


@signals.worker_process_init.connect
def _start(**_: Any) -> None:
    _runner().start()


@shared_task(name=TASK)
def _assess(job: str) -> None:
    _runner().run(job)


class _CeleryLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        log.warning("celery", message=record.getMessage().strip().partition("\n")[0])


@signals.setup_logging.connect
def _log_through_ours(**_: Any) -> None:
    for library in ("celery", "kombu", "multiprocessing"):
        logging.getLogger(library).handlers = [_CeleryLog(logging.WARNING)]
        logging.getLogger(library).propagate = False
