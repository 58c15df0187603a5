"""A node's settings: flags first, then BREASTRISK_* variables, then the TOML file."""

import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from engine.errors import InputError
from engine.options import Options
from engine.terms import Modality
from node.peers import AeTitle, Archive, Destination, Location, Peer, Section, ServerTls, is_loopback

PREFIX = "BREASTRISK_"
CONFIG_VARIABLE = f"{PREFIX}CONFIG"
GIB = 2**30
Port = Annotated[int, Field(ge=0, le=65535)]
LogLevel = Annotated[
    Literal["debug", "info", "warning", "error"], BeforeValidator(lambda level: str(level).lower())
]
_PATH_KEYS = {"data", "models", "clinical_table", "certificate", "key", "ca"}


class Quiet(Section):
    """How long nothing must arrive before a study is assessed."""

    mammogram_s: NonNegativeFloat = 60
    mri_s: NonNegativeFloat = 300
    partial_s: NonNegativeFloat = 1800


class Workers(Section):
    """The workers that `serve` starts: one for each device named, "auto" being `assessment.device`."""

    mammography: tuple[str, ...] = ("auto",)
    mri: tuple[str, ...] = ("auto",)
    silence_s: PositiveFloat = 30  # without a heartbeat for this long, a job is sent again
    time_limit_s: PositiveInt = 3600
    attempts: PositiveInt = 5

    def devices(self, queue: Modality) -> tuple[str, ...]:
        return self.mri if queue is Modality.MRI else self.mammography


class Limits(Section):
    object_gib: PositiveFloat = 4
    header_mib: PositiveFloat = 64
    study_objects: PositiveInt = 20_000
    associations: PositiveInt = 64
    free_disk_gib: NonNegativeFloat = 2
    stall_s: PositiveFloat = 60


class Retention(Section):
    image_days: NonNegativeFloat = 14


class Console(Section):
    enabled: bool = True
    host: str = "127.0.0.1"
    port: Port = 0  # 0: the DICOM port plus 1000 if that is free, or else any free one
    password: SecretStr | None = None
    allowed_hosts: tuple[str, ...] = ()  # Host headers to answer, besides loopback's and `host`

    @model_validator(mode="after")
    def _guarded(self) -> Console:
        if self.enabled and not is_loopback(self.host) and not self.password:
            raise ValueError(
                f"a console on {self.host} can be reached from other machines: give it a password"
            )
        return self


class Settings(Section):
    ae_title: AeTitle = "BREASTRISK"
    host: str = "127.0.0.1"
    port: Port = 11112  # 0: any free one
    data: Location = Field(Path("~/.local/share/breastrisk"), validate_default=True)
    broker: SecretStr | None = None  # a Redis URL; None is the embedded broker
    models: tuple[Location, ...] = ()
    clinical_table: Location | None = None
    quiet_seconds: NonNegativeFloat | None = None  # overrides all of `quiet`
    log_level: LogLevel = "info"
    peers: tuple[Peer, ...] = ()
    tls: ServerTls | None = None
    destinations: tuple[Destination, ...] = ()
    archive: Archive | None = None
    assessment: Options = Options()
    quiet: Quiet = Field(default_factory=Quiet)
    workers: Workers = Field(default_factory=Workers)
    limits: Limits = Field(default_factory=Limits)
    retention: Retention = Field(default_factory=Retention)
    console: Console = Field(default_factory=Console)

    @field_validator("broker")
    @classmethod
    def _guarded(cls, broker: SecretStr | None) -> SecretStr | None:
        if broker:
            try:
                url = urlsplit(broker.get_secret_value())
                is_redis = url.scheme in ("redis", "rediss", "redis+socket") and url.port != 0
            except ValueError:  # its message may quote the password
                is_redis = False
            if not is_redis:
                raise ValueError("write a Redis URL, such as redis://127.0.0.1:6379/0")
            if url.hostname and not is_loopback(url.hostname) and not url.password:
                raise ValueError(f"on another machine it needs a password: redis://:PASSWORD@{url.hostname}")
        return broker

    @model_validator(mode="after")
    def _safe(self) -> Settings:
        if not is_loopback(self.host) and not self.peers:
            raise ValueError(f"a node on {self.host} can be reached from other machines: list its [[peers]]")
        if len({destination.name for destination in self.destinations}) < len(self.destinations):
            raise ValueError("two destinations have the same name")
        return self

    @property
    def quiet_periods(self) -> Quiet:
        if self.quiet_seconds is None:
            return self.quiet
        return Quiet(**dict.fromkeys(Quiet.model_fields, self.quiet_seconds))

    @property
    def settle_s(self) -> float:
        """The pause after which a study's headers are read, to learn which quiet period is its own."""
        return min(dict(self.quiet_periods).values()) / 4

    @property
    def console_port(self) -> int:
        """Where the console is, unless that port was taken when the node started."""
        return self.console.port or (self.port + 1000 if 0 < self.port < 64536 else 0)


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """`flags` are shaped like the file. Those that are None were not given."""
    config = config or (Path(os.environ[CONFIG_VARIABLE]) if os.environ.get(CONFIG_VARIABLE) else None)
    given = _overlaid(_overlaid(_file(config) if config else {}, _variables()), flags)
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise InputError(" ".join(map(_problem, error.errors()))) from None


def _file(path: Path) -> dict[str, Any]:
    try:
        return _anchored(tomllib.loads(path.read_text(encoding="utf-8-sig")), path.absolute().parent)
    except (OSError, ValueError) as error:
        raise InputError(f"The settings in {path} cannot be read: {error}") from error


def _anchored(value: Any, folder: Path, key: str = "") -> Any:
    """Paths in the file are relative to the file, wherever the command is run."""
    if isinstance(value, dict):
        return {name: _anchored(item, folder, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_anchored(item, folder, key) for item in value]
    return folder / Path(value).expanduser() if key in _PATH_KEYS and isinstance(value, str) else value


def _variables() -> dict[str, Any]:
    names = [name for name in os.environ if name.startswith(PREFIX) and name != CONFIG_VARIABLE]
    for name in names:
        if name.removeprefix(PREFIX).lower().partition("__")[0] not in Settings.model_fields:
            raise InputError(f"The variable {name} names no setting.")
    try:
        return EnvSettingsSource(_Variables)()
    except SettingsError as error:
        raise InputError(f'A list in a {PREFIX} variable is JSON, such as ["a", "b"]: {error}') from None


def _overlaid(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    merged = dict(below)
    for key, value in above.items():
        if isinstance(value, dict) and isinstance(merged.get(key, {}), dict):
            merged[key] = _overlaid(merged.get(key, {}), value)
        elif value is not None:
            merged[key] = value
    return merged


def _problem(error: Any) -> str:
    """Leaves the value out, since it may be a password."""
    key = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
    if error["type"] == "extra_forbidden":
        return f"There is no setting `{key}`."
    message = error["msg"].removeprefix("Value error, ")
    return f"Setting `{key}`: {message}." if key else f"{message[0].upper()}{message[1:]}."
