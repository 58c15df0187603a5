"""Walks a data set's elements in constant memory (PS3.5 section 7), to check it and to pick out its header.

pydicom would load all that comes before the pixels, however large, and misses that a file is cut short.
"""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO

from pydicom import Dataset
from pydicom.filereader import read_dataset
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32

_FIRST_PIXEL_TAG, _LAST_PIXEL_TAG = 0x7FE00008, 0x7FE00010
_ITEM_GROUP = 0xFFFE
_DELIMITERS = (0xFFFEE00D, 0xFFFEE0DD)
_UNDEFINED = 0xFFFFFFFF
_LONG_VRS = frozenset(vr.encode() for vr in EXPLICIT_VR_LENGTH_32)
_MOST_ELEMENTS = 3_000_000
_DEEPEST = 64
_LARGEST_EXCERPT = 256 * 1024


class Malformed(Exception):
    """The message quotes nothing from the object."""


@dataclass
class Layout:
    """What is known of a data set, as far as it could be followed."""

    little_endian: bool
    excerpt: bytes = b""  # the elements before the pixels, less any that are too large to hold
    is_whole_header: bool = True  # no standard element was too large
    header_bytes: int = 0  # of everything but the pixels
    has_pixels: bool = False
    fault: str = ""

    def header(self) -> Dataset:
        return read_dataset(BytesIO(self.excerpt), not _is_vr(self.excerpt[4:6]), self.little_endian)


def survey(file: BinaryIO, little_endian: bool) -> Layout:
    """The data set from the file's position to its end."""
    layout, spans, room = Layout(little_endian), [[file.tell(), file.tell()]], _LARGEST_EXCERPT
    try:
        for tag, start, end in _elements(file, "<" if little_endian else ">"):
            if _FIRST_PIXEL_TAG <= tag <= _LAST_PIXEL_TAG:
                layout.has_pixels = True
                continue
            layout.header_bytes += end - start
            if layout.has_pixels:
                continue
            # No one element may crowd out the small ones after it, which say whose study this is.
            if end - start > room // 2:
                layout.is_whole_header &= bool(tag & 0x10000)
                continue
            room -= end - start
            if spans[-1][1] == start:
                spans[-1][1] = end
            else:
                spans.append([start, end])
    except Malformed as fault:
        layout.fault = str(fault)
    layout.excerpt = b"".join(os.pread(file.fileno(), end - start, start) for start, end in spans)
    return layout


def _is_vr(code: bytes) -> bool:
    return code.isalpha() and code.isupper()


def _elements(file: BinaryIO, order: str) -> Iterator[tuple[int, int, int]]:
    """The tag, start and end of each element at the top level."""
    implicit_head, short, long = (struct.Struct(order + form).unpack for form in ("HHL", "H", "L"))
    position, size = file.tell(), os.fstat(file.fileno()).st_size
    # As in pydicom, the first element is believed over the transfer syntax.
    explicit = [_is_vr(os.pread(file.fileno(), 2, position + 4))]  # one entry for each open level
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
            elif _is_vr(vr):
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
