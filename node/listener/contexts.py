"""Which of a sender's presentation contexts are accepted, and in which transfer syntax."""

from collections import defaultdict
from collections.abc import Iterable

from pydicom import uid
from pydicom.uid import UID
from pynetdicom import build_context
from pynetdicom.pdu import A_ASSOCIATE_RQ
from pynetdicom.pdu_items import TransferSyntaxSubItem
from pynetdicom.presentation import PresentationContext

from node.associations import VERIFICATION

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
    return sop_class == VERIFICATION or is_storage or not sop_class.keyword


def acceptable(requested: Iterable[PresentationContext]) -> list[PresentationContext]:
    offered: dict[UID, list[UID]] = defaultdict(list)
    for context in requested:
        if context.abstract_syntax and is_accepted(context.abstract_syntax):
            offered[context.abstract_syntax] += context.transfer_syntax
    return [
        build_context(sop_class, [*known])
        for sop_class, syntaxes in offered.items()
        if (known := sorted((syntax for syntax in dict.fromkeys(syntaxes) if _is_known(syntax)), key=_rank))
    ]


def narrow(request: A_ASSOCIATE_RQ) -> None:
    """Leave each context only its best syntax. pynetdicom keeps every offer, which can be megabytes."""
    for context in request.presentation_context:
        best = sorted(context.transfer_syntax, key=lambda syntax: (not _is_known(syntax), _rank(syntax)))[:1]
        context.abstract_transfer_syntax_sub_items = [
            item
            for item in context.abstract_transfer_syntax_sub_items
            if not isinstance(item, TransferSyntaxSubItem) or item.transfer_syntax in best
        ]


def _is_known(syntax: UID) -> bool:
    return syntax in uid.AllTransferSyntaxes


def _rank(syntax: UID) -> int:
    """Equals stay in the sender's order."""
    return 2 * (syntax in _MAY_LOSE) + (syntax in _OUTDATED)
