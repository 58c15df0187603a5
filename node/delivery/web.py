"""Delivery by STOW-RS."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import Any

import pydicom
import requests
from dicomweb_client import DICOMwebClient
from requests.adapters import HTTPAdapter

from node.associations import Unreachable
from node.delivery.answers import Answer, answer_for
from node.peers import ClientTls, Destination

_ABOUT_THE_OBJECT = (
    HTTPStatus.BAD_REQUEST,
    HTTPStatus.CONFLICT,
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
    HTTPStatus.UNSUPPORTED_MEDIA_TYPE,
)


@contextmanager
def connect(
    destination: Destination, ae_title: str, paths: Sequence[Path]
) -> Iterator[Callable[[Path], Answer]]:
    with _client(destination) as client:
        yield partial(_store, client)


def _store(client: DICOMwebClient, path: Path) -> Answer:
    try:
        receipt = client.store_instances([pydicom.dcmread(path)])
    except requests.HTTPError as error:
        if error.response is None or error.response.status_code not in _ABOUT_THE_OBJECT:
            raise
        return Answer(False, f"answers HTTP {error.response.status_code}")
    if failed := receipt.get("FailedSOPSequence"):
        return Answer(False, f"answers {failed[0].get('FailureReason') or 0x0110:04X}")
    # A proxy's login page also comes with status 200.
    if not (stored := receipt.get("ReferencedSOPSequence")):
        raise Unreachable("answers without a STOW-RS receipt")
    return Answer(True, answer_for(stored[0].get("WarningReason") or 0).remark)


def check(destination: Destination, ae_title: str) -> None:
    with _client(destination) as client:
        client.search_for_studies(search_filters={"StudyInstanceUID": "2.25.0"})


@contextmanager
def _client(destination: Destination) -> Iterator[DICOMwebClient]:
    with requests.Session() as session:
        # Results go to the configured address alone: not by a proxy from the environment, nor a redirect.
        session.trust_env, session.max_redirects = False, 0
        session.headers["Accept"] = "application/dicom+json"
        if destination.authorization:
            session.headers["Authorization"] = destination.authorization.get_secret_value()
        if destination.address.startswith("https"):
            session.mount("https://", _Tls(destination.tls or ClientTls()))
        client = DICOMwebClient(
            destination.address.rstrip("/"), session, timeout=destination.timeout_s, chunk_size=2**31
        )
        client.set_http_retry_params(retry=False)
        try:
            yield client
        except requests.HTTPError as error:
            raise Unreachable(f"answers HTTP {getattr(error.response, 'status_code', '')}") from error
        except requests.RequestException as error:
            raise Unreachable(f"cannot be reached ({type(error).__name__})") from error


class _Tls(HTTPAdapter):
    """Trusts exactly the certificates that a C-STORE would. requests has authorities and rules of its own."""

    def __init__(self, tls: ClientTls) -> None:
        super().__init__()
        self.poolmanager.connection_pool_kw["ssl_context"] = tls.context()

    def cert_verify(self, *_: Any, **__: Any) -> None:
        """The context verifies. This would add requests' authorities to it."""
