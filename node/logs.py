"""Structured logs that name no patient. A study appears as its number in the ledger."""

import logging
import sys
import traceback
import warnings
from pathlib import Path

import structlog

from engine.errors import InputError

log = structlog.get_logger()


def configure(level: str) -> None:
    """JSON lines on standard error, or plain ones on a terminal."""
    plain = sys.stderr.isatty()
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("%H:%M:%S" if plain else "iso", utc=not plain),
            structlog.dev.ConsoleRenderer(pad_event_to=24) if plain else structlog.processors.JSONRenderer(),
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=lambda: structlog.WriteLogger(sys.stderr),
    )
    # These libraries quote attribute values when they complain.
    warnings.simplefilter("ignore")
    for library in ("pydicom", "pynetdicom", "highdicom", "dicomweb_client"):
        logging.getLogger(library).setLevel(logging.CRITICAL + 1)


def describe(error: BaseException) -> str:
    """What went wrong and where. A message that could quote a header is left out."""
    if isinstance(error, InputError):
        return str(error)
    cause = getattr(error, "sqlite_errorname", None) or getattr(error, "strerror", None)
    frames = traceback.extract_tb(error.__traceback__)[-4:]
    where = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in reversed(frames))
    return f"{type(error).__name__}{f' ({cause})' if cause else ''} at {where}"
