"""A whole node on loopback, between a stand-in modality and a stand-in PACS."""

import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pydicom.filereader import dcmread
from pynetdicom import AE, AllStoragePresentationContexts, evt

from engine.assessment import Assessment
from engine.options import Options
from node import service
from node.delivery import dimse
from node.ledger import State
from node.peers import Destination
from node.settings import Console, Limits, Settings

_PATIENCE_S = 300


@contextmanager
def rehearsal(models: Sequence[Path], pacs_folder: Path) -> Iterator[Callable[[Sequence[Path]], Assessment]]:
    """Yields a function that sends one study's files, and waits until its results are in `pacs_folder`."""
    with _pacs(pacs_folder) as pacs, tempfile.TemporaryDirectory() as data:
        settings = Settings(
            port=0,
            data=Path(data),
            models=tuple(models),
            destinations=(Destination(name="PACS", address=pacs, research=True),),
            quiet_seconds=1,
            log_level="warning",
            assessment=Options(research=True),
            limits=Limits(free_disk_gib=0.1),
            console=Console(enabled=False),
        )
        with service.running(settings) as node:
            yield lambda files: _round_trip(node, files)


@contextmanager
def _pacs(folder: Path) -> Iterator[str]:
    def store(event: evt.Event) -> int:
        (folder / f"{event.file_meta.MediaStorageSOPInstanceUID}.dcm").write_bytes(event.encoded_dataset())
        return 0

    folder.mkdir(parents=True, exist_ok=True)
    ae = AE("PACS")
    ae.supported_contexts = AllStoragePresentationContexts
    server = ae.start_server(("127.0.0.1", 0), block=False, evt_handlers=[(evt.EVT_C_STORE, store)])
    assert server
    try:
        yield f"PACS@127.0.0.1:{server.server_address[1]}"
    finally:
        server.shutdown()


def _round_trip(node: service.Node, files: Sequence[Path]) -> Assessment:
    address = f"{node.settings.ae_title}@127.0.0.1:{node.port}"
    with dimse.connect(Destination(name="node", address=address), "MODALITY", files) as store:
        if refused := [answer for answer in map(store, files) if not answer.taken]:
            raise RuntimeError(f"The node {refused[0].remark}.")
    uid, deadline = dcmread(files[0]).StudyInstanceUID, time.monotonic() + _PATIENCE_S
    while time.monotonic() < deadline:
        study = node.ledger.study_with_uid(uid)
        if study and study.state in (State.NOT_ASSESSED, State.FAILED):
            raise RuntimeError(f"The study was not assessed. {study.reason}")
        if study and study.state == State.ASSESSED and (result := node.ledger.result(study.id)):
            return result.typed()
        time.sleep(0.1)
    raise TimeoutError(f"No results reached the PACS in {_PATIENCE_S} s.")
