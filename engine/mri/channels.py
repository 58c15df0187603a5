"""The three input channels of Hirsch et al.: first post-contrast T1, DCE-in and DCE-out."""

from functools import lru_cache
from weakref import ref

import numpy as np

from engine.errors import NotScored
from engine.mri.findings import WHOLE, Box, Dynamic

_SCALES = (40.0, 0.3, 0.12)


def channels(dynamic: Dynamic, box: Box = WHOLE) -> np.ndarray:
    """float32, (3, slices, rows, columns). With one post-contrast phase DCE-out is all zeros.

    A box gives the same values as that part of the whole.
    """
    if dynamic.times_s is None:
        raise NotScored("The phases' times are not recorded, so rates of enhancement are unknown.")
    pre, *posts = (phase[box] for phase in dynamic.phases)
    result = np.zeros((3, *pre.shape), np.float32)
    result[0] = posts[0]
    result[1] = (posts[0] - pre) / np.float32(dynamic.times_s[1] - dynamic.times_s[0])
    if len(posts) > 1:
        centred_s = np.subtract(dynamic.times_s[1:], np.mean(dynamic.times_s[1:]))
        for weight, post in zip(centred_s / (centred_s @ centred_s), posts, strict=True):
            result[2] += np.float32(weight) * post
    result /= np.array(_SCALES, np.float32)[:, None, None, None] * _pre_contrast_level(ref(dynamic))
    return result


@lru_cache(maxsize=2)
def _pre_contrast_level(dynamic: "ref[Dynamic]") -> np.float32:
    """Kept for the next box, without keeping the exam in memory."""
    exam = dynamic()
    assert exam is not None
    return np.float32(max(np.percentile(exam.phases[0], 95), 1e-6))
