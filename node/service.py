"""A whole node: the listener and workers in processes of their own, and the rest in threads of this one."""

import socket
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from engine.errors import InputError
from engine.terms import Modality
from engine.version import VERSION
from node import logs, retention
from node.archive import Retriever
from node.associations import hang_up
from node.broker import Broker
from node.children import Child
from node.delivery import Courier
from node.dispatcher import Dispatcher
from node.history import History
from node.ledger import Ledger, outbox, progress
from node.listener.intake import Intake
from node.lock import locked
from node.logs import log
from node.loops import repeating
from node.planner import Planner, share_models
from node.preflight import check_workers
from node.priors import Priors
from node.readiness import Gate
from node.settings import Settings
from node.spool import Spool

_TICK_S = 0.05
_TABLE_TICK_S, _RETENTION_TICK_S, _SWEEP_TICK_S = 1, 10, 3600
_HANDOVER_S = 1  # a killed node's listener needs a moment to let go of the port


@dataclass(frozen=True)
class Node:
    settings: Settings  # with the port that it really has
    ledger: Ledger
    spool: Spool

    @property
    def port(self) -> int:
        return self.settings.port


@contextmanager
def running(settings: Settings) -> Iterator[Node]:
    """Senders may connect as soon as this is entered. Leaving it stops everything, and loses nothing."""
    logs.configure(settings.log_level)
    workers = [(queue, device) for queue in Modality for device in settings.workers.devices(queue)]
    check_workers(workers, settings.models, settings.assessment)
    with opened(settings) as (node, bound), ExitStack() as stack:
        settings = node.settings
        listener = Child(
            "listener",
            "node.listener.server:run",
            settings,
            bound.fileno(),
            descriptors=[bound.fileno()],
            MALLOC_ARENA_MAX="1",  # or glibc keeps a heap for each sender's thread
        )
        stack.enter_context(working(node, lambda: listener.up_since))
        stack.enter_context(listener)
        for queue, device in workers:
            stack.enter_context(Child(f"{queue} worker", "node.worker:run", settings, [queue], device))
        if settings.console.enabled:
            from node.console.server import running as console

            log.info("console started", url=stack.enter_context(console(settings)))
        if not any(
            destination.research or not settings.assessment.research for destination in settings.destinations
        ):
            log.warning(
                "no destination takes the results", advice="name one with --send-to or [[destinations]]"
            )
        node.ledger.note(None, "started", f"version {VERSION}")
        log.info("node started", ae_title=settings.ae_title, host=settings.host, port=settings.port)
        yield node
        log.info("node stopping")


@contextmanager
def opened(settings: Settings) -> Iterator[tuple[Node, socket.socket]]:
    """Take the data folder and the DICOM port."""
    for tls in (settings.tls, *(peer.tls for peer in (*settings.destinations, settings.archive) if peer)):
        if tls:
            tls.context()  # a bad certificate is reported now, not at the first study
    with locked(settings.data), _bound(settings.host, settings.port) as bound:
        settings = settings.model_copy(update={"port": bound.getsockname()[1]})
        with Ledger(settings.data, create=True) as ledger:
            yield Node(settings, ledger, Spool(settings.data).create()), bound


@contextmanager
def working(node: Node, listening_since: Callable[[], float | None]) -> Iterator[None]:
    """Dispatch, delivery and retention."""
    settings, ledger, spool = node.settings, node.ledger, node.spool
    planner = planner_for(node, listening_since)
    for stale in (*spool.broker.rglob("*.*"), *spool.heartbeats.iterdir()):
        stale.unlink(missing_ok=True)
    outbox.resume(ledger, settings.destinations)
    progress.forget_quiet_periods(ledger, settings.settle_s)
    with ExitStack() as stack:

        def repeat(name: str, step: Callable[[], object], pause_s: float = _TICK_S) -> None:
            stack.enter_context(repeating(name, step, pause_s))

        for queue in Modality:
            broker = Broker(settings)
            dispatcher = Dispatcher(queue, planner, broker)
            dispatcher.recall(crashed=True)
            stack.callback(broker.close)
            stack.callback(dispatcher.recall, crashed=False)
            repeat(f"{queue} triage", partial(planner.gate.step, queue))
            repeat(f"{queue} dispatch", dispatcher.step)
        for destination in settings.destinations:
            repeat("delivery", Courier(destination, settings.ae_title, spool, ledger).step)
        if settings.clinical_table:
            repeat("clinical table", planner.history.step, _TABLE_TICK_S)
        repeat(
            "retention",
            partial(retention.expire, ledger, spool, settings.retention.image_days),
            _RETENTION_TICK_S,
        )
        repeat("sweep", partial(retention.sweep, ledger, spool), _SWEEP_TICK_S)
        stack.callback(hang_up)
        yield


def planner_for(node: Node, listening_since: Callable[[], float | None]) -> Planner:
    settings, ledger, spool = node.settings, node.ledger, node.spool
    gate, history = Gate(settings, spool, ledger, listening_since), History(settings.clinical_table, ledger)
    archive = settings.archive if settings.archive and settings.archive.pull_priors else None
    priors = Priors(gate, Retriever(archive, Intake(settings, spool, ledger)) if archive else None)
    return Planner(settings, spool, ledger, gate, history, priors, share_models(settings.models, spool))


def _bound(host: str, port: int) -> socket.socket:
    deadline = time.monotonic() + _HANDOVER_S
    while True:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family, backlog=256)
        except OSError as error:
            if time.monotonic() >= deadline:
                raise InputError(f"Cannot listen on port {port} of {host}: {error.strerror}.") from error
            time.sleep(_TICK_S)
