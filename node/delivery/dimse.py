"""Delivery by C-STORE."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pydicom
from pydicom.filereader import read_file_meta_info
from pydicom.uid import ExplicitVRLittleEndian, ImplicitVRLittleEndian
from pynetdicom import Association, build_context

from node.associations import VERIFICATION, Unreachable, associate
from node.delivery.answers import Answer, answer_for
from node.peers import Destination

SYNTAXES = (ExplicitVRLittleEndian, ImplicitVRLittleEndian)  # offered for every object, after its own


@contextmanager
def connect(
    destination: Destination, ae_title: str, paths: Sequence[Path]
) -> Iterator[Callable[[Path], Answer]]:
    offers = dict.fromkeys(
        (meta.MediaStorageSOPClassUID, syntax)
        for meta in map(read_file_meta_info, paths)
        for syntax in (meta.TransferSyntaxUID, *SYNTAXES)
    )
    with associate(destination, ae_title, [build_context(*offer) for offer in offers]) as association:
        yield partial(_store, association)


def _store(association: Association, path: Path) -> Answer:
    dataset = pydicom.dcmread(path)
    sop_class, syntax = dataset.SOPClassUID, dataset.file_meta.TransferSyntaxUID
    taken = [cx.transfer_syntax[0] for cx in association.accepted_contexts if cx.abstract_syntax == sop_class]
    if not taken:
        return Answer(False, f"does not take {sop_class.name}")
    if syntax.is_compressed and syntax not in taken:
        dataset.decompress(generate_instance_uid=False)
    status = association.send_c_store(dataset) if association.is_established else None
    if not status:
        raise Unreachable("hung up or did not answer a C-STORE")
    return answer_for(status.Status)


def check(destination: Destination, ae_title: str) -> None:
    with associate(destination, ae_title, [build_context(VERIFICATION)]) as association:
        if not association.is_established or association.send_c_echo().get("Status") != 0:
            raise Unreachable("does not answer a C-ECHO")
