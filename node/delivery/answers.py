"""What a destination can say about one file, short of being unreachable."""

from typing import NamedTuple


class Answer(NamedTuple):
    taken: bool
    remark: str = ""  # a warning or the failure; it goes on from the destination's name


def answer_for(status: int) -> Answer:
    """From a C-STORE status or a STOW-RS reason (PS3.7 annex C). With a warning, it was stored."""
    if status == 0:
        return Answer(True)
    if status in (0x0001, 0x0107, 0x0116) or status >> 12 == 0xB:
        return Answer(True, f"stored an object with warning {status:04X}")
    if status == 0x0111:  # "duplicate SOP instance": how some answer when our own record of it was cut off
        return Answer(True, "had an object already")
    return Answer(False, f"answers {status:04X}" + (" (out of resources)" if status >> 8 == 0xA7 else ""))
