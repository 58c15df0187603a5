"""The DICOM port: who may connect, TLS, and the limit on associations."""

import gc
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pynetdicom import AE, Association, _config, build_context, evt
from pynetdicom.transport import AssociationSocket, RequestHandler, ThreadedAssociationServer

from node import logs
from node.associations import VERIFICATION
from node.ledger import Ledger
from node.listener.contexts import acceptable
from node.listener.intake import Intake
from node.listener.messages import StreamingProvider
from node.logs import log
from node.settings import Settings
from node.spool import Spool

MAXIMUM_PDU_BYTES = 2**20
_GREETING_S = 10  # for a TLS handshake or an association request
_COLLECT_S = 1
_CALLING_AE_NOT_RECOGNISED = (1, 1, 3)


def run(settings: Settings, descriptor: int) -> None:
    """The listener's process. The node has bound the port, so senders queue there while this starts."""
    logs.configure(settings.log_level)
    with Ledger(settings.data) as ledger, listening(settings, ledger, socket.socket(fileno=descriptor)):
        # A closed association is a reference cycle, which would otherwise keep its buffers for a long time.
        gc.freeze()
        while True:
            time.sleep(_COLLECT_S)
            gc.collect()


@contextmanager
def listening(settings: Settings, ledger: Ledger, bound: socket.socket) -> Iterator[None]:
    intake = Intake(settings, Spool(settings.data), ledger)
    for abandoned in intake.spool.incoming.iterdir():
        abandoned.unlink(missing_ok=True)
    _config.LOG_HANDLER_LEVEL = "none"
    ae = AE(settings.ae_title)
    ae.maximum_pdu_size = MAXIMUM_PDU_BYTES
    ae.maximum_associations = settings.limits.associations
    ae.acse_timeout = min(_GREETING_S, settings.limits.stall_s)
    ae.network_timeout = settings.limits.stall_s
    server = _Server(ae, bound, intake)
    threading.Thread(target=server.serve_forever, args=(0.1,), name="listener", daemon=True).start()
    try:
        yield
    finally:
        server.shutdown()


class _Server(ThreadedAssociationServer):
    daemon_threads = True

    def __init__(self, ae: AE, bound: socket.socket, intake: Intake) -> None:
        self.intake, self._bound = intake, bound
        self._tls = intake.settings.tls.context() if intake.settings.tls else None
        # Room to tell as many senders again to come back later. Any beyond that are simply cut off.
        self._places = threading.Semaphore(2 * ae.maximum_associations)
        handlers: Any = [(evt.EVT_REQUESTED, self._on_request)]
        contexts = [build_context(VERIFICATION)]
        super().__init__(ae, bound.getsockname(), ae.ae_title, contexts, None, handlers, _Handler)
        ae._servers.append(self)

    def server_bind(self) -> None:
        assert self.socket is not None
        self.socket.close()
        self.socket = self._bound

    def server_activate(self) -> None:
        """It is listening already."""

    def verify_request(self, request: Any, client_address: Any) -> bool:
        peers = self.intake.settings.peers
        if peers and not any(peer.is_at(client_address[0]) for peer in peers):
            log.warning("connection refused", address=client_address[0], reason="not among the peers")
            return False
        return self._places.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        """The handshake is made here, since pynetdicom's would let one silent client block the port."""
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            request.settimeout(self.ae.acse_timeout)
            if not request.recv(1, socket.MSG_PEEK):  # a port probe, which must not count as an association
                return
            if self._tls:
                request = self._tls.wrap_socket(request, server_side=True)
            self.finish_request(request, client_address)
        except OSError as error:
            log.warning("connection failed", address=client_address[0], reason=str(error))
        finally:
            request.close()
            self._places.release()

    def _on_request(self, event: evt.Event) -> None:
        association, peers = event.assoc, self.intake.settings.peers
        request, address = association.requestor.primitive, association.requestor.address
        assert request is not None
        assert address is not None
        sender = request.calling_ae_title
        if peers and not any(peer.ae_title == sender and peer.is_at(address) for peer in peers):
            log.warning("association refused", address=address, sender=sender, reason="not among the peers")
            association.acse.send_reject(*_CALLING_AE_NOT_RECOGNISED)
            association.kill()
        else:
            association.acceptor.supported_contexts = acceptable(request.presentation_context_definition_list)


class _Handler(RequestHandler):
    server: _Server

    def handle(self) -> None:
        association: Association = self._create_association()
        association.dul = StreamingProvider(association, self.request, self.server.intake)
        association.set_socket(AssociationSocket(association, client_socket=self.request))
        association.acse_timeout, association.network_timeout = self.ae.acse_timeout, self.ae.network_timeout
        association.bind(evt.EVT_REQUESTED, lambda _: self.request.settimeout(self.ae.network_timeout))
        association.start()
        association.join()
