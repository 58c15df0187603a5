"""Walks a data set's elements in constant memory (PS3.5 section 7), to check it and to pick out its header.

pydicom would load all that comes before the pixels, however large, and misses that a file is cut short.
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import BinaryIO

from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

from node.listener.labels import SOP_INSTANCE_UID, Label, bears_on_label, is_vr, read_instance_uid, read_label

_FIRST_PIXEL_TAG, _LAST_PIXEL_TAG = 0x7FE00008, 0x7FE00010
_ITEM_GROUP = 0xFFFE
_DELIMITERS = (0xFFFEE00D, 0xFFFEE0DD)
_UNDEFINED = 0xFFFFFFFF
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_MOST_ELEMENTS, _MOST_TOP_LEVEL = 3_000_000, 50_000
_DEEPEST = 64
_LARGEST_EXCERPT = 256 * 1024


class Malformed(Exception):
    """The message quotes nothing from the object."""


@dataclass
class Layout:
    """What is known of a data set, as far as it could be followed."""

    little_endian: bool
    excerpt: bytearray = field(default_factory=bytearray)  # the elements before the pixels, less huge ones
    for_label: bytearray = field(default_factory=bytearray)  # those of them that bear on its label
    instance_uid_element: bytes = b""
    is_whole_header: bool = True  # no standard element was too large
    header_bytes: int = 0  # of everything but the pixels
    has_pixels: bool = False
    fault: str = ""

    def label(self) -> Label:
        return read_label(bytes(self.for_label), self.little_endian)

    def instance_uid(self) -> str:
        return read_instance_uid(self.instance_uid_element, self.little_endian)


def survey(file: BinaryIO, little_endian: bool) -> Layout:
    """The data set from the file's position to its end."""
    layout = Layout(little_endian)
    try:
        for count, (tag, start, end) in enumerate(_elements(file, "<" if little_endian else ">")):
            if count > _MOST_TOP_LEVEL:
                raise Malformed("the object has too many elements")
            if _FIRST_PIXEL_TAG <= tag <= _LAST_PIXEL_TAG:
                layout.has_pixels = True
                continue
            layout.header_bytes += end - start
            if layout.has_pixels:
                continue
            # No one element may crowd out the small ones after it, which say whose study this is.
            if 2 * (end - start) > _LARGEST_EXCERPT - len(layout.excerpt):
                layout.is_whole_header &= bool(tag & 0x10000)
                continue
            file.seek(start)
            element = file.read(end - start)
            layout.excerpt += element
            if bears_on_label(tag):
                layout.for_label += element
            elif tag == SOP_INSTANCE_UID:
                layout.instance_uid_element = element
    except Malformed as fault:
        layout.fault = str(fault)
    return layout


def _elements(file: BinaryIO, order: str) -> Iterator[tuple[int, int, int]]:
    """The tag, start and end of each element at the top level."""
    implicit_head, short, long = (struct.Struct(order + form).unpack for form in ("HHL", "H", "L"))
    position, size = file.tell(), os.fstat(file.fileno()).st_size
    # As in pydicom, the first element is believed over the transfer syntax.
    explicit = [is_vr(os.pread(file.fileno(), 2, position + 4))]  # one entry for each open level
    for _ in range(_MOST_ELEMENTS):
        if position == size and len(explicit) == 1:
            return
        file.seek(position)
        head = file.read(12).ljust(12, b"\0")
        group, element, length = implicit_head(head[:8])
        tag, vr = group << 16 | element, head[4:6]
        if len(explicit) == 1:
            top_tag, start = tag, position
        position += 8
        if explicit[-1] and group != _ITEM_GROUP:
            if vr in _LONG_VRS:
                position, (length,) = position + 4, long(head[8:])
            elif is_vr(vr):
                (length,) = short(head[6:8])
        if length == _UNDEFINED:
            explicit.append(explicit[-1] and vr != b"UN")
        elif tag in _DELIMITERS and len(explicit) > 1:
            explicit.pop()
        else:
            position += length
        if position > size:
            raise Malformed("the object is cut short")
        if len(explicit) > _DEEPEST:
            raise Malformed("the object's sequences are nested too deeply")
        if len(explicit) == 1:
            yield top_tag, start, position
    raise Malformed("the object has too many elements")
