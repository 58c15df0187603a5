"""The node's health and metrics, read from the ledger, the spool and the broker when they are asked for."""

import threading
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from engine.terms import Modality
from node.broker import Broker, BrokerDown
from node.ledger import Ledger, progress
from node.settings import GIB, Settings
from node.spool import Spool


class Monitor(Collector):
    def __init__(self, settings: Settings, ledger: Ledger) -> None:
        self._settings, self._ledger, self._spool = settings, ledger, Spool(settings.data)
        self._broker, self._one_at_a_time = Broker(settings), threading.Lock()

    def problems(self) -> list[str]:
        """What keeps this node from taking or assessing studies. A destination that is down does neither."""
        found = [
            f"No worker takes {queue} studies."
            for queue, count in self._workers().items()
            # A clinic without MRI needs no worker for it.
            if not count
            and (progress.assessing(self._ledger, queue) or self._settings.workers.devices(queue))
        ]
        if not self._is_broker_up():
            found.append("The broker does not answer, so studies wait.")
        if self._spool.free_bytes < self._settings.limits.free_disk_gib * GIB:
            found.append("The disk is nearly full, so images are refused.")
        return found

    def collect(self) -> Iterator[Metric]:
        backlogs = self._ledger.backlogs()
        waiting = {backlog.destination: backlog.studies for backlog in backlogs}
        delivered = {backlog.destination: backlog.delivered for backlog in backlogs}
        last = {backlog.destination: backlog.last_delivery_at or 0 for backlog in backlogs}
        families: tuple[tuple[type, str, str, str, dict], ...] = (
            (GaugeMetricFamily, "studies", "Studies in the ledger", "state", self._ledger.counts()),
            (GaugeMetricFamily, "workers", "Workers heard from lately", "queue", self._workers()),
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
        yield GaugeMetricFamily("breastrisk_healthy", "1 if the health check passes", not self.problems())

    def _workers(self) -> dict[Modality, int]:
        workers = self._spool.workers()
        return {queue: sum(queue in worker.queues for worker in workers) for queue in Modality}

    def _is_broker_up(self) -> bool:
        try:
            with self._one_at_a_time:
                self._broker.waiting(Modality.MAMMOGRAPHY)
        except BrokerDown:
            return False
        return True
