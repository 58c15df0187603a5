"""The settings that describe other programs: who may send, where results go, where old studies are."""

import re
import ssl
from ipaddress import ip_address
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    IPvAnyNetwork,
    NonNegativeFloat,
    PositiveFloat,
    SecretStr,
    model_validator,
)

from engine.errors import InputError
from engine.reports.options import ResultKind


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _ae_title(title: str) -> str:
    if not re.fullmatch(r"[ -\[\]-~]{1,16}", title.strip()):
        raise ValueError("an AE title has 1 to 16 ASCII characters and no backslash")
    return title.strip()


def _absolute(path: Path) -> Path:
    return path.expanduser().absolute()


class Address(NamedTuple):
    ae_title: str
    host: str
    port: int

    @classmethod
    def parse(cls, address: str) -> Address:
        match = re.fullmatch(r"(.+)@\[?([\w.:-]+)\]?:(\d{1,5})", address)
        if not match or not 0 < int(match[3]) < 65536:
            raise ValueError("write the address as AET@HOST:PORT, such as PACS@127.0.0.1:4242")
        return cls(_ae_title(match[1]), match[2], int(match[3]))


AeTitle = Annotated[str, AfterValidator(_ae_title)]
Location = Annotated[Path, AfterValidator(_absolute)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


class ServerTls(Section):
    certificate: Location
    key: Location
    ca: Location | None = None  # with it, a sender must show a certificate that it signed

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.verify_mode = ssl.CERT_REQUIRED if self.ca else ssl.CERT_NONE
        return _loaded(context, self.ca, self.certificate, self.key)


class ClientTls(Section):
    ca: Location | None = None  # None: the system's authorities
    certificate: Location | None = None
    key: Location | None = None

    def context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if self.ca else ssl.create_default_context()
        return _loaded(context, self.ca, self.certificate, self.key)


def _loaded(
    context: ssl.SSLContext, ca: Path | None, certificate: Path | None, key: Path | None
) -> ssl.SSLContext:
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    try:
        if ca:
            context.load_verify_locations(ca)
        if certificate:
            context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        files = ", ".join(str(path) for path in (ca, certificate, key) if path)
        raise InputError(f"TLS needs PEM files and an unencrypted key. Check {files}: {error}") from error
    return context


class Peer(Section):
    """A program that may send to the node."""

    ae_title: AeTitle
    address: IPvAnyNetwork

    def is_at(self, host: str) -> bool:
        address = ip_address(host)
        return (getattr(address, "ipv4_mapped", None) or address) in self.address


class Destination(Section):
    """Where results go: AET@HOST:PORT for C-STORE, or the root URL of a DICOMweb service for STOW-RS."""

    address: str
    name: str  # the address unless given; the ledger knows a destination by it
    kinds: frozenset[ResultKind] = frozenset(ResultKind)
    senders: tuple[AeTitle, ...] = ()  # none: every sender's studies
    research: bool = False
    tls: ClientTls | None = None
    authorization: SecretStr | None = None  # the HTTP header, for STOW-RS
    timeout_s: PositiveFloat = 30

    @model_validator(mode="before")
    @classmethod
    def _named(cls, given: Any) -> Any:
        given = {"address": given} if isinstance(given, str) else given
        return {"name": given.get("address", "")} | given if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _reachable(self) -> Destination:
        if not self.is_web:
            Address.parse(self.address)
        elif urlsplit(self.address).username:
            raise ValueError("put the credentials in `authorization`, not in the address")
        elif self.tls and not self.address.startswith("https"):
            raise ValueError("TLS needs an https:// address")
        return self

    @property
    def is_web(self) -> bool:
        return self.address.startswith(("http://", "https://"))

    def takes(self, kind: str, sender: str, research: bool) -> bool:
        wanted = kind in self.kinds and (not self.senders or sender in self.senders)
        return wanted and (self.research or not research)


class Archive(Section):
    """The PACS that answers Query/Retrieve."""

    address: str
    retrieve: Literal["move", "get"] = "move"
    pull_priors: bool = False
    studies_per_minute: PositiveFloat = 6
    keep_free_gib: NonNegativeFloat = 10  # `fetch` stops here, to leave room for the clinic's studies
    tls: ClientTls | None = None
    timeout_s: PositiveFloat = 600

    @model_validator(mode="after")
    def _reachable(self) -> Archive:
        Address.parse(self.address)
        return self
