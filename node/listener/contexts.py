"""Which of a sender's presentation contexts are accepted, and in which transfer syntax."""

from collections import defaultdict
from collections.abc import Iterable

from pydicom import uid
from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.presentation import PresentationContext
from pynetdicom.sop_class import Verification

# Taken only from a sender that offers nothing else, so that none is ever led to compress with loss.
_MAY_LOSE = (
    uid.JPEGBaseline8Bit,
    uid.JPEGExtended12Bit,
    uid.JPEGLSNearLossless,
    uid.JPEG2000,
    uid.JPEG2000MC,
    uid.HTJ2K,
)
_OUTDATED = (uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian)


def is_accepted(sop_class: UID) -> bool:
    """Verification, every storage class, and any class too private or too new to be known."""
    is_storage = "Storage" in sop_class.name and "Commitment" not in sop_class.name
    return sop_class == Verification or is_storage or not sop_class.keyword


def acceptable(requested: Iterable[PresentationContext]) -> list[PresentationContext]:
    offered: dict[UID, list[UID]] = defaultdict(list)
    for context in requested:
        if context.abstract_syntax and is_accepted(context.abstract_syntax):
            offered[context.abstract_syntax] += context.transfer_syntax
    return [
        build_context(sop_class, known)
        for sop_class, syntaxes in offered.items()
        if (known := sorted((syntax for syntax in dict.fromkeys(syntaxes) if _is_known(syntax)), key=_rank))
    ]


def _is_known(syntax: UID) -> bool:
    return syntax in uid.AllTransferSyntaxes


def _rank(syntax: UID) -> int:
    """Equals stay in the sender's order."""
    return 2 * (syntax in _MAY_LOSE) + (syntax in _OUTDATED)
