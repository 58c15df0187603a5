"""Runs the console beside the node."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from engine.errors import InputError
from node.console.app import create_app
from node.ledger import Ledger
from node.settings import Settings


@contextmanager
def running(settings: Settings) -> Iterator[str]:
    """Serve from a thread, and yield the console's URL. The ledger and the spool must exist."""
    with _bind(settings) as listening, Ledger(settings.data) as ledger:
        # No access log: a search holds an accession number.
        config = uvicorn.Config(
            create_app(settings, ledger), log_config=None, log_level="error", access_log=False, lifespan="off"
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listening],), name="console", daemon=True)
        host, port = listening.getsockname()[:2]
        thread.start()
        try:
            yield f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"
        finally:
            server.should_exit = server.force_exit = True
            thread.join()


def _bind(settings: Settings) -> socket.socket:
    host = settings.console.host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, settings.console_port), family=family)
    except OSError as error:
        if settings.console.port:
            raise InputError(f"The console cannot listen on port {settings.console.port}: {error}") from error
        return socket.create_server((host, 0), family=family)
