"""Senders for tests: an ordinary one, and one that sends any bytes at any pace."""

import copy
import socket
import struct
from contextlib import suppress
from io import BytesIO

from pydicom import Dataset
from pydicom.uid import UID, ExplicitVRLittleEndian, generate_uid
from pynetdicom import AE, _config, build_context, dsutils
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_primitives import (
    A_ASSOCIATE,
    ImplementationClassUIDNotification,
    MaximumLengthNotification,
)

MAMMOGRAM = "1.2.840.10008.5.1.4.1.1.1.2"
_ACCEPTED, _P_DATA = 2, 4
_config.LOG_HANDLER_LEVEL = "none"


def copy_of(views, *name):
    """The same images as another woman's study."""
    study = list(map(copy.deepcopy, views))
    for number, view in enumerate(study):
        view.StudyInstanceUID = generate_uid(entropy_srcs=[repr(name)])
        view.SeriesInstanceUID = generate_uid(entropy_srcs=[repr((name, view.SeriesInstanceUID))])
        view.SOPInstanceUID = generate_uid(entropy_srcs=[repr((name, number))])
        view.PatientID = f"ID-{view.StudyInstanceUID[-10:]}"
        view.AccessionNumber = f"A{view.StudyInstanceUID[-20:-10]}"
    return study


def _referenced(report, keyword):
    return {
        instance.ReferencedSOPInstanceUID
        for study in report.get(keyword, ())
        for series in study.ReferencedSeriesSequence
        for instance in series.ReferencedSOPSequence
    }


def is_report(result):
    """The SR that reads as text, and not the one that draws outlines."""
    return result.Modality == "SR" and result.ConceptNameCodeSequence[0].CodeValue == "126001"


def evidence_of(report):
    return _referenced(report, "CurrentRequestedProcedureEvidenceSequence")


def predecessors_of(report):
    return _referenced(report, "PredecessorDocumentsSequence")


def encode(dataset, syntax=ExplicitVRLittleEndian):
    return dsutils.encode(dataset, syntax.is_implicit_VR, syntax.is_little_endian, syntax.is_deflated)


def associate(port, contexts, calling="SENDER", tls=None):
    """An association made by pynetdicom."""
    return AE(calling).associate("127.0.0.1", port, contexts, tls_args=tls and (tls, "127.0.0.1"))


def send(port, datasets, calling="SENDER"):
    """The status of each object, all of one class and syntax, sent on one association. None: no answer."""
    first, statuses = datasets[0], []
    with suppress(OSError), Wire(port, first.SOPClassUID, first.file_meta.TransferSyntaxUID, calling) as wire:
        for dataset in datasets:
            statuses.append(wire.store(encode(dataset, wire.syntax)))
    return statuses + [None] * (len(datasets) - len(statuses))


def give(node, datasets, calling="SENDER"):
    assert send(node.port, datasets, calling) == [0] * len(datasets)


class Wire:
    """An association that sends on one presentation context, driven by hand. It may offer `others` too."""

    def __init__(self, port, sop_class=MAMMOGRAM, syntax=ExplicitVRLittleEndian, calling="SENDER", others=()):
        self.sop_class, self.syntax = sop_class, UID(syntax)
        request = _request([build_context(sop_class, syntax), *others], calling)
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=120)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        try:
            self.socket.sendall(request)
            kind, body = self.receive()
            if kind != _ACCEPTED:
                raise ConnectionRefusedError(*body[1:4])  # the result, source and reason
        except OSError:
            self.socket.close()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.socket, suppress(OSError):
            self.socket.sendall(struct.pack(">BxL4x", 5, 4))
            self.receive()

    def store(self, encoded):
        self.begin()
        return self.finish(encoded)

    def begin(self, sop_instance_uid="1.2.3"):
        command = Dataset()
        command.AffectedSOPClassUID, command.AffectedSOPInstanceUID = self.sop_class, sop_instance_uid
        command.CommandField, command.MessageID, command.Priority, command.CommandDataSetType = 1, 1, 0, 0
        self.fragment(dsutils.encode(command, True, True), flags=3)

    def fragment(self, content, flags=0):
        self.socket.sendall(
            struct.pack(">BxLLBB", _P_DATA, len(content) + 6, len(content) + 2, 1, flags) + content
        )

    def finish(self, content=b""):
        self.fragment(content, flags=2)
        kind, body = self.receive()
        if kind != _P_DATA:
            raise ConnectionAbortedError
        self.response = dsutils.decode(BytesIO(body[6:]), True, True)
        return self.response.Status

    def receive(self):
        kind, length = struct.unpack(">BxL", self._read(6))
        return kind, self._read(length)

    def _read(self, length):
        content = b""
        while len(content) < length:
            if not (piece := self.socket.recv(length - len(content))):
                raise ConnectionResetError
            content += piece
        return content


def _request(contexts, calling):
    for number, context in enumerate(contexts):
        context.context_id = 2 * number + 1
    implementation = ImplementationClassUIDNotification()
    implementation.implementation_class_uid = "1.2.3"
    request = A_ASSOCIATE()
    request.application_context_name = "1.2.840.10008.3.1.1.1"
    request.calling_ae_title, request.called_ae_title = calling, "BREASTRISK"
    request.presentation_context_definition_list = contexts
    request.user_information = [MaximumLengthNotification(), implementation]
    return A_ASSOCIATE_RQ(request).encode()
