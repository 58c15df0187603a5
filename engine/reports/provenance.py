"""Telling our own results from everything else. The listener imports this, so it stays light."""

from pydicom import Dataset

from engine.study import text
from engine.version import NAME


def is_own_result(header: Dataset) -> bool:
    return text(header, "Manufacturer") == NAME
