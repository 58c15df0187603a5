"""A study in, an assessment and its DICOM objects out.

>>> import engine
>>> [assessment] = engine.assess(["study/"])
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from engine.batch import assess

__all__ = ["assess"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that the listener and --help can import the light modules alone.
    if name == "assess":
        from engine.batch import assess

        return assess
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
