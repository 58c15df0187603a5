"""Which women of the public collections may be looked at, and which are kept for measuring."""

import hashlib


def is_held_out(woman: str) -> bool:
    """Three women in five, by a name such as "cdd-12"."""
    return hashlib.sha256(woman.encode()).digest()[0] % 5 < 3
