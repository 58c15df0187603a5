"""Stored pixel values out of a DICOM object, in any transfer syntax."""

import numpy as np
from pydicom.pixels import pixel_array

from engine.errors import Reason, Refusal
from engine.study import Instance


def decode(instance: Instance) -> np.ndarray:
    """Stored values, (rows, columns) or (frames, rows, columns). The caller has checked the size."""
    try:
        return pixel_array(instance.path)
    except (MemoryError, OSError):
        raise
    except Exception as error:  # each codec has its own errors
        raise Refusal(
            Reason.UNREADABLE, "An image is damaged or cannot be decoded. Send the study again, uncompressed."
        ) from error
