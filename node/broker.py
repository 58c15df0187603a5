"""Celery, on Redis or on a folder. It carries only the names of jobs, and may lose them at any time."""

import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from celery import Celery

from engine.terms import Modality
from engine.version import NAME, VERSION
from node.settings import Settings
from node.spool import Spool

TASK = "assess"
_TIMEOUT_S = 5


class BrokerDown(Exception):
    pass


def celery_app(settings: Settings) -> Celery:
    spool = Spool(settings.data)
    node_name = spool.name  # fails if this is no node's folder
    app = Celery(NAME, set_as_current=False, fixups=[])
    transport: dict[str, Any]
    if settings.broker:
        transport = {
            "global_keyprefix": f"{NAME}:{node_name}:",  # another node may share this Redis
            # The dispatcher retries. A worker whose acknowledgement got lost would never take another job.
            "ack_emulation": False,
            "socket_timeout": _TIMEOUT_S,
            "socket_connect_timeout": _TIMEOUT_S,
            "socket_keepalive": True,
            "health_check_interval": 25,
        }
    else:
        transport = {
            "polling_interval": 0.05,
            "control_folder": str(spool.broker),
            "data_folder_in": str(spool.broker),
            "data_folder_out": str(spool.staging),
        }
    url = settings.broker.get_secret_value() if settings.broker else "filesystem://localhost"
    app.conf.update(
        broker_url=url,
        broker_use_ssl=tls_options(url),
        broker_transport_options=transport,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        broker_channel_error_retry=True,
        task_ignore_result=True,
        task_publish_retry=False,
        task_time_limit=settings.workers.time_limit_s,
        worker_concurrency=1,
        worker_disable_prefetch=bool(settings.broker),
        worker_enable_remote_control=False,
        worker_pool_start_method="spawn",  # a forked process can neither use CUDA nor share torch's threads
        worker_prefetch_multiplier=1,
        worker_proc_alive_timeout=300,
        worker_redirect_stdouts=False,
    )
    return app


def tls_options(url: str) -> dict[str, Any]:
    """Left to itself, kombu would not check the server's certificate."""
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED} if url.startswith("rediss:") else {}


def queue_name(queue: Modality) -> str:
    """A worker of another version gets nothing, since a manifest promises the version."""
    return f"{queue.name.lower()}-{VERSION}"


class Broker:
    """The sending end, for one thread."""

    def __init__(self, settings: Settings) -> None:
        self._app, self._spool = celery_app(settings), Spool(settings.data)
        self._connection: Any = None

    def send(self, queue: Modality, job: str) -> None:
        with self._connected() as connection:
            self._app.send_task(TASK, [job], queue=queue_name(queue), connection=connection)
            # The folder transport writes a message in place, and a worker that read half of one would die.
            for message in self._spool.staging.glob(f"*.{queue_name(queue)}.msg"):
                message.rename(self._spool.broker / message.name)

    def waiting(self, queue: Modality) -> int:
        with self._connected() as connection:
            return connection.default_channel.queue_declare(queue_name(queue)).message_count

    def close(self) -> None:
        if self._connection:
            self._connection.collect()
            self._connection = None

    @contextmanager
    def _connected(self) -> Iterator[Any]:
        try:
            if not self._connection:
                self._connection = self._app.connection_for_write()
                self._connection.ensure_connection(max_retries=0)
            yield self._connection
        except Exception as error:  # each transport has errors of its own
            self.close()
            raise BrokerDown(str(error)) from error
