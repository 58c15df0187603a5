"""Finding the women that a bundle was trained on, although it holds no patient ID.

Patient IDs are few enough to try them all, so any exact hash of them could be reversed. The card holds only
which of a small number of buckets the IDs fall in. Every training ID is found again, and so is one in
`FALSE_MATCH_ONE_IN` of all other IDs: the list cannot be read back, and a match proves nothing.
"""

import base64
import hashlib
import re
import zlib
from collections.abc import Iterable
from secrets import token_hex

import numpy as np

from engine.bundle import CohortSummary, Membership

FALSE_MATCH_ONE_IN = 128
_SPELLING = re.compile(r"[\W_]+")


def summarize_cohort(
    women: Iterable[str], *, aliases: Iterable[str] = (), cancers: int, phantom: bool, description: str = ""
) -> CohortSummary:
    """The card's summary of every woman who shaped the model: in training, validation or thresholds.

    `women` are the table's IDs. `aliases` are their exams' DICOM patient IDs and study UIDs, by which a woman
    is still found when a later table names her differently.
    """
    distinct = set(women)
    names = {_plain(name) for name in (*distinct, *aliases) if name}
    key, buckets = token_hex(16), max(len(names), 1) * FALSE_MATCH_ONE_IN
    filled = np.zeros(buckets, dtype=bool)
    filled[_buckets_of(names, key, buckets)] = True
    packed = base64.b64encode(zlib.compress(np.packbits(filled).tobytes())).decode()
    return CohortSummary(
        phantom=phantom,
        women=len(distinct),
        cancers=cancers,
        description=description,
        membership=Membership(key=key, buckets=buckets, filled=packed),
    )


def may_have_seen(membership: Membership, names: Iterable[str]) -> np.ndarray:
    """For each ID or UID, whether it may be one from training. It never misses one that is."""
    plain = [_plain(name) for name in names]
    filled = np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(membership.filled)), np.uint8))
    matches = filled[_buckets_of(plain, membership.key, membership.buckets)].astype(bool)
    return matches & np.array([bool(name) for name in plain], dtype=bool)


def _plain(name: str) -> str:
    """An ID without what exports and spreadsheets change: case, punctuation and leading zeros."""
    bare = _SPELLING.sub("", name.strip().removesuffix(".0")).casefold()
    return bare.lstrip("0") or bare[:1] or name.strip()


def _buckets_of(names: Iterable[str], key: str, buckets: int) -> np.ndarray:
    salt = bytes.fromhex(key)
    digests = b"".join(hashlib.blake2b(name.encode(), key=salt, digest_size=8).digest() for name in names)
    return np.frombuffer(digests, "<u8") % buckets
