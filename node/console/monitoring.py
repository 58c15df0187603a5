"""The node's health and metrics, read from the ledger and the spool when they are asked for."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from engine.terms import Modality
from node.ledger import Ledger
from node.settings import GIB, Settings
from node.spool import Spool


def problems(settings: Settings, spool: Spool) -> list[str]:
    """What keeps this node from taking or assessing studies. A destination that is down does neither."""
    found = [f"No worker takes {queue} studies." for queue, count in _workers(spool).items() if not count]
    if spool.free_bytes < settings.limits.free_disk_gib * GIB:
        found.append("The disk is nearly full, so images are refused.")
    return found


class Metrics(Collector):
    def __init__(self, ledger: Ledger, spool: Spool) -> None:
        self._ledger, self._spool = ledger, spool

    def collect(self) -> Iterator[Metric]:
        backlogs = self._ledger.backlogs()
        waiting = {backlog.destination: backlog.studies for backlog in backlogs}
        delivered = {backlog.destination: backlog.delivered for backlog in backlogs}
        last = {backlog.destination: backlog.last_delivery_at or 0 for backlog in backlogs}
        families: tuple[tuple[type, str, str, str, dict], ...] = (
            (GaugeMetricFamily, "studies", "Studies in the ledger", "state", self._ledger.counts()),
            (GaugeMetricFamily, "workers", "Workers heard from lately", "queue", _workers(self._spool)),
            (GaugeMetricFamily, "undelivered_studies", "Studies whose results wait", "destination", waiting),
            (CounterMetricFamily, "delivered_objects", "Result objects delivered", "destination", delivered),
            (GaugeMetricFamily, "last_delivery_timestamp_seconds", "Latest delivery", "destination", last),
        )
        for kind, name, meaning, label, samples in families:
            family = kind(f"breastrisk_{name}", meaning, labels=[label])
            for key, value in samples.items():
                family.add_metric([str(key)], value)
            yield family
        yield GaugeMetricFamily("breastrisk_free_disk_bytes", "Room in the spool", self._spool.free_bytes)


def _workers(spool: Spool) -> dict[Modality, int]:
    workers = spool.workers()
    return {queue: sum(queue in worker.queues for worker in workers) for queue in Modality}
