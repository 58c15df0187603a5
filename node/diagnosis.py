"""Checks of everything that a node needs, each with what to do when it fails."""

import os
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from kombu import Connection
from pydicom import uid
from pydicom.pixels import get_decoder

from engine.bundle import Bundle
from engine.clinical import ClinicalTable
from engine.devices import choose_device
from engine.errors import InputError
from engine.models import load_model
from node import delivery
from node.associations import Unreachable
from node.broker import tls_options
from node.ledger import Ledger
from node.peers import Destination, ServerTls
from node.settings import GIB, Settings

CODECS = {
    uid.JPEGLosslessSV1: "python-gdcm",
    uid.JPEGLSLossless: "pyjpegls",
    uid.JPEG2000Lossless: "pylibjpeg pylibjpeg-openjpeg",
    uid.HTJ2KLossless: "pylibjpeg pylibjpeg-openjpeg",
    uid.RLELossless: "pydicom",
}
_BROKER_TIMEOUT_S = 5
_PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Finding:
    subject: str
    passed: bool
    message: str


def diagnose(settings: Settings) -> Iterator[Finding]:
    """A check returns what it found, or raises InputError with the remedy."""
    for subject, check in _checks(settings):
        try:
            yield Finding(subject, True, check())
        except InputError as error:
            yield Finding(subject, False, str(error))


def _checks(settings: Settings) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "disk", partial(_disk, settings)
    if (settings.data / "ledger").is_dir():
        yield "ledger", partial(_ledger, settings.data)
    yield "broker", partial(_broker, settings)
    yield "codecs", _codecs
    named = {*settings.workers.mammography, *settings.workers.mri} - {"auto"}
    for name in sorted({settings.assessment.device, *named}):
        yield "device", partial(_device, name)
    for folder in settings.models:
        yield "model", partial(_model, folder, settings)
    if settings.clinical_table:
        yield "clinical table", partial(_clinical_table, settings.clinical_table)
    if settings.tls:
        yield "TLS", partial(_tls, settings.tls)
    for destination in settings.destinations:
        yield "destination", partial(_echo, destination, settings.ae_title)
    if archive := settings.archive:
        peer = Destination(name=archive.address, address=archive.address, tls=archive.tls)
        yield "archive", partial(_echo, peer, settings.ae_title)
    yield "results", partial(_routing, settings)


def _disk(settings: Settings) -> str:
    folder = next(path for path in (settings.data, *settings.data.parents) if path.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{folder} is not a folder that this user can write to. Set `data` to one.")
    free_gib, least_gib = shutil.disk_usage(folder).free / GIB, settings.limits.free_disk_gib
    if free_gib < least_gib:
        raise InputError(
            f"{free_gib:.1f} GiB are free in {folder}, and under {least_gib:g} images are refused. "
            "Make room, or lower `retention.image_days`."
        )
    return f"{free_gib:.0f} GiB free in {folder}"


def _ledger(data: Path) -> str:
    with Ledger(data) as ledger:
        return f"{sum(ledger.counts().values())} studies"


def _broker(settings: Settings) -> str:
    if not settings.broker:
        return "embedded"
    timeouts = dict.fromkeys(("socket_timeout", "socket_connect_timeout"), _BROKER_TIMEOUT_S)
    url = settings.broker.get_secret_value()
    with Connection(url, ssl=tls_options(url), transport_options=timeouts) as connection:
        try:
            connection.ensure_connection(max_retries=0)
        except Exception as error:  # Redis's errors and kombu's share no base
            raise InputError(
                f"{connection.as_uri()} does not answer ({error}). "
                "Start Redis, and check the URL's port and password."
            ) from error
        return f"{connection.as_uri()} answers"


def _codecs() -> str:
    for syntax, packages in CODECS.items():
        if not get_decoder(syntax).is_available:
            raise InputError(
                f"{syntax.name} cannot be decoded. Run: pip install --force-reinstall {packages}"
            )
    return "JPEG lossless, JPEG-LS, JPEG 2000, HTJ2K and RLE have decoders"


def _device(name: str) -> str:
    try:
        return f"networks run on {choose_device(name)}"
    except InputError as error:
        raise InputError(f'{error} Install a CUDA build of torch, or name the device "cpu".') from error


def _model(folder: Path, settings: Settings) -> str:
    bundle = Bundle.open(folder)
    load_model(bundle, settings.assessment)
    validated = "; ".join(bundle.card.validated_for)
    use = f"reported for {validated}" if validated else "in shadow"
    return (
        f"{folder}: {bundle.card.standing}, {'shown for research' if settings.assessment.research else use}"
    )


def _clinical_table(path: Path) -> str:
    table = ClinicalTable.read(path)
    if problems := table.problems:
        listed = "\n".join(map(str, problems[:_PROBLEMS_SHOWN]))
        raise InputError(
            f"{path} has {len(problems)} faults, and those women get no risk figure. Mend:\n{listed}"
        )
    return f"{len(table.rows)} rows"


def _tls(tls: ServerTls) -> str:
    tls.context()
    return "the certificate and its key load"


def _echo(peer: Destination, ae_title: str) -> str:
    try:
        delivery.check(peer, ae_title)
    except Unreachable as error:
        raise InputError(
            f"{peer.name} {error}. Check its address, that it is running, and that it accepts {ae_title}."
        ) from error
    return f"{peer.name} answers"


def _routing(settings: Settings) -> str:
    research = settings.assessment.research
    takers = [peer.name for peer in settings.destinations if peer.research or not research]
    if settings.destinations and not takers:
        raise InputError("Research results go nowhere. Mark a destination with `research = true`.")
    return f"go to {', '.join(takers)}" if takers else "stay in the spool: no destination is set"
