"""The messages of an established association: C-ECHO and C-STORE (PS3.7 section 9.3, PS3.8 section 9.3.5).

pynetdicom negotiates, releases and aborts. Between those it would poll two threads, copy each fragment
several times and hold a PDU of any length in memory, so its provider is made to stream P-DATA here instead.
"""

import socket
import struct
import threading
from collections.abc import Iterator
from contextlib import suppress

from pynetdicom import Association
from pynetdicom.dul import DULServiceProvider
from pynetdicom.pdu import A_ASSOCIATE_RQ

from node.listener.contexts import narrow
from node.listener.intake import Intake, Status, Transfer
from node.logs import describe, log

_P_DATA = 4
_IS_COMMAND, _IS_LAST = 1, 2
_C_STORE, _C_ECHO, _RESPONSE, _NO_DATA_SET = 0x0001, 0x0030, 0x8000, 0x0101
_SOP_CLASS, _FIELD, _MESSAGE_ID, _RESPONDED_TO, _DATA_SET_TYPE = 0x0002, 0x0100, 0x0110, 0x0120, 0x0800
_STATUS, _COMMENT, _SOP_INSTANCE = 0x0900, 0x0902, 0x1000
_LONGEST_COMMAND = 16 * 1024
_BUFFER_BYTES = 256 * 1024  # also the longest PDU other than P-DATA
_CLOSED, _INVALID_PDU, _ESTABLISHED = "Evt17", "Evt19", "Sta6"
_one_at_a_time = threading.Lock()  # a decoded request can be twenty times its size

Command = dict[int, bytes]  # by element number


class StreamingProvider(DULServiceProvider):
    def __init__(self, association: Association, connection: socket.socket, intake: Intake) -> None:
        super().__init__(association)
        self.daemon = True
        self._connection, self._intake = connection, intake
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._next_pdu = b""
        self._last_study = ""

    def _is_transport_event(self) -> bool:
        if self.state_machine.current_state != _ESTABLISHED or not self.event_queue.empty():
            return super()._is_transport_event()
        self.assoc._reactor_checkpoint.clear()  # stops the other thread's polling
        try:
            self._read_pdu_data(established=True)
        finally:
            self._idle_timer.restart()
            self.assoc._reactor_checkpoint.set()
        return True

    def _read_pdu_data(self, established: bool = False) -> None:
        """Give the state machine its next PDU, after serving any messages that come before it."""
        try:
            if established:
                self._serve()
            head = self._next_pdu if established else self._read(6)
            encoded = bytearray(head + self._read(int.from_bytes(head[2:])))
            with _one_at_a_time:
                pdu, event = self._decode_pdu(encoded)
                if isinstance(pdu, A_ASSOCIATE_RQ):
                    narrow(pdu)
            self._recv_pdu.put(pdu)
        except OSError:
            event = _CLOSED
        except Exception as error:
            log.warning("association aborted", address=self.assoc.requestor.address, error=describe(error))
            event = _INVALID_PDU
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RD)
        self.event_queue.put(event)

    def _serve(self) -> None:
        fragments, encoded = self._fragments(), b""
        for context_id, flags, length in fragments:
            if not flags & _IS_COMMAND or len(encoded) + length > _LONGEST_COMMAND:
                raise ValueError("a command was expected")
            encoded += self._read(length)
            if not flags & _IS_LAST:
                continue
            command, encoded = _decode(encoded), b""
            field, has_data = _number(command, _FIELD), _number(command, _DATA_SET_TYPE) != _NO_DATA_SET
            if field == _C_ECHO and not has_data:
                self._respond(context_id, command, Status.SUCCESS, "")
            elif field != _C_STORE or not has_data:
                raise ValueError("only C-ECHO and C-STORE are served")
            elif answer := self._store(context_id, command, fragments):
                self._respond(context_id, command, *answer)

    def _store(
        self, context_id: int, command: Command, fragments: Iterator[tuple[int, int, int]]
    ) -> tuple[Status, str] | None:
        """None if the sender gives up halfway."""
        uids = (
            command.get(element, b"").decode("ascii", "ignore") for element in (_SOP_CLASS, _SOP_INSTANCE)
        )
        syntax = self.assoc._accepted_cx[context_id].transfer_syntax[0]
        sender = self.assoc.requestor.ae_title
        with Transfer(self._intake, sender, next(uids), next(uids), syntax, self._last_study) as transfer:
            transfer.write(b"")
            for _, flags, length in fragments:
                if flags & _IS_COMMAND:
                    raise ValueError("a data set was expected")
                for piece in self._pieces(length):
                    transfer.write(piece)
                if flags & _IS_LAST:
                    answer = transfer.finish()
                    self._last_study = self._intake.spool.study(transfer.study_uid).name
                    return answer
        return None

    def _fragments(self) -> Iterator[tuple[int, int, int]]:
        """Each fragment's context, flags and length, for the caller to read, up to another kind of PDU."""
        while (head := self._read(6))[0] == _P_DATA:
            left = int.from_bytes(head[2:])
            while left:
                length, context_id, flags = struct.unpack(">LBB", self._read(6))
                left -= 4 + length
                if left < 0 or length < 2 or context_id not in self.assoc._accepted_cx:
                    raise ValueError("a fragment does not fit its PDU or association")
                yield context_id, flags, length - 2
        self._next_pdu = head

    def _pieces(self, length: int) -> Iterator[memoryview]:
        """Each is valid until the next."""
        while length:
            count = self._connection.recv_into(self._buffer, min(length, _BUFFER_BYTES))
            if not count:
                raise ConnectionResetError
            length -= count
            yield self._buffer[:count]

    def _read(self, length: int) -> bytes:
        if length > _BUFFER_BYTES:
            raise ValueError("the PDU is too long")
        return b"".join([bytes(piece) for piece in self._pieces(length)])

    def _respond(self, context_id: int, request: Command, status: Status, comment: str) -> None:
        response = _encode(
            {
                _SOP_CLASS: request.get(_SOP_CLASS, b""),
                _FIELD: struct.pack("<H", _number(request, _FIELD) | _RESPONSE),
                _RESPONDED_TO: request[_MESSAGE_ID],
                _DATA_SET_TYPE: struct.pack("<H", _NO_DATA_SET),
                _STATUS: struct.pack("<H", status),
                _COMMENT: (comment + " " * (len(comment) % 2))[:64].encode(),
                _SOP_INSTANCE: request.get(_SOP_INSTANCE, b""),
            }
        )
        head = struct.pack(">BxLLBB", _P_DATA, len(response) + 6, len(response) + 2, context_id, 3)
        self._connection.sendall(head + response)


def _number(command: Command, element: int) -> int:
    return int.from_bytes(command[element], "little")


def _decode(encoded: bytes) -> Command:
    """A command set is flat, all in group 0, and always implicit little-endian."""
    command, position = {}, 0
    while position < len(encoded):
        element, length = struct.unpack_from("<2xHL", encoded, position)
        position += 8 + length
        command[element] = encoded[position - length : position]
    return command


def _encode(command: Command) -> bytes:
    body = b"".join(struct.pack("<2xHL", key, len(value)) + value for key, value in command.items() if value)
    return struct.pack("<4xLL", 4, len(body)) + body
