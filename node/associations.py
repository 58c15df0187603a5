"""Associations that the node opens, for delivery and for Query/Retrieve."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from pydicom.uid import UID
from pynetdicom import AE, Association, _config, evt
from pynetdicom.presentation import PresentationContext

from node.peers import Address, Archive, Destination

VERIFICATION = UID("1.2.840.10008.1.1")
_CONNECT_S = 10
_GREETING_S = 30
_open: set[socket.socket] = set()


class Unreachable(Exception):
    """The message goes on from the peer's name, and quotes nothing that the peer said."""


@contextmanager
def associate(
    peer: Destination | Archive, ae_title: str, contexts: Sequence[PresentationContext], **extras: Any
) -> Iterator[Association]:
    """The association is not established if the peer takes none of the contexts."""
    _config.LOG_HANDLER_LEVEL = "none"
    address, connections = Address.parse(peer.address), []

    def on_connect(event: Any) -> None:
        connection = event.assoc.dul.socket.socket
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(peer.timeout_s)  # pynetdicom would wait for ever inside a PDU
        connections.append(connection)
        _open.add(connection)
        # Its idle thread polls for requests, and on a busy machine can take a response and drop it.
        receive = event.assoc.dimse.get_msg
        event.assoc.dimse.get_msg = lambda block=False: receive(True) if block else (None, None)

    ae = AE(ae_title)
    ae.connection_timeout = min(_CONNECT_S, peer.timeout_s)
    ae.acse_timeout = min(_GREETING_S, peer.timeout_s)
    ae.dimse_timeout = ae.network_timeout = peer.timeout_s
    try:
        association = ae.associate(
            address.host,
            address.port,
            list(contexts),
            address.ae_title,
            tls_args=(peer.tls.context(), address.host) if peer.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, on_connect), *extras.pop("handlers", ())],
            **extras,
        )
    except OSError as error:
        raise Unreachable("has a host name that cannot be resolved") from error
    try:
        if association.is_rejected:
            raise Unreachable("rejects the association: check both AE titles, and that it knows this node")
        if not connections:
            raise Unreachable("cannot be reached" + (", or TLS failed" if peer.tls else ""))
        if not association.is_established and not association.rejected_contexts:
            raise Unreachable("does not answer")
        yield association
        association.release()
    finally:
        for connection in connections:
            _open.discard(connection)
            _cut(connection)
            connection.close()


def hang_up() -> None:
    """Cut every open association, so that a peer that does not answer cannot keep the node from stopping."""
    for connection in list(_open):
        _cut(connection)


def _cut(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
