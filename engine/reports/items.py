"""DICOM items as encoded elements (explicit VR, little endian, UTF-8: PS3.5 section 7).

pydicom would check, copy and encode every element of every result, which takes as long as measuring a
mammogram. So what is constant is made by highdicom and encoded once, and an object is those bytes joined
with the few values that vary.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_dataset
from pydicom.tag import Tag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, format_number_as_ds

from engine.mri.findings import Frame
from engine.study import Instance, text

Item = Mapping[int, tuple[bytes, ...]]  # each element by its tag, in pieces so that pixels are not copied

UTF_8 = "ISO_IR 192"
_NUMBERS = {"US": "<u2", "UL": "<u4", "SL": "<i4", "FL": "<f4", "FD": "<f8", "AT": "<u2"}
_ITEM_TAG = b"\xfe\xff\x00\xe0"


def item(*bases: Item, **attributes: Any) -> Item:
    """The elements of `bases`, with these attributes in place of theirs. Several values are a list."""
    elements = {tag: element for base in bases for tag, element in base.items()}
    for keyword, value in attributes.items():
        tag, vr, head = _entry(keyword)
        field = _field(vr, value)
        padding = (b"\0" if vr in ("UI", "OB") else b" ") * (len(field) % 2)
        elements[tag] = (head(len(field) + len(padding)), field, padding)
    return elements


def encoded(dataset: Dataset) -> Item:
    elements = {}
    for element in dataset:
        buffer = DicomBytesIO()
        buffer.is_implicit_VR, buffer.is_little_endian = False, True
        write_dataset(buffer, Dataset({element.tag: element}), UTF_8)
        elements[int(element.tag)] = (buffer.getvalue(),)
    return elements


@lru_cache(maxsize=1024)
def constant(make: Callable[..., Dataset], *arguments: Hashable) -> Item:
    """`make(*arguments)`, made and encoded once."""
    return encoded(make(*arguments))


def save(file_meta: Item, dataset: Item, path: Path) -> None:
    length = sum(map(len, _pieces(file_meta)))
    with path.open("wb") as file:
        file.write(bytes(128) + b"DICM")
        file.writelines(_pieces(item(file_meta, dataset, FileMetaInformationGroupLength=length)))


def decimals(numbers: Iterable[float]) -> list[str]:
    """Valid decimal strings, which hold at most 16 characters."""
    return [format_number_as_ds(round(float(number), 8)) for number in numbers]


def reference(frame: Frame) -> Item:
    return item(
        item(ReferencedFrameNumber=frame.number) if frame.number else {},
        ReferencedSOPClassUID=text(frame.instance.header, "SOPClassUID"),
        ReferencedSOPInstanceUID=frame.instance.uid,
    )


def references_by_series(instances: Iterable[Instance], keyword: str) -> list[Item]:
    """One item for each series, which lists its instances under `keyword`."""
    series: dict[str, list[Item]] = defaultdict(list)
    for instance in dict.fromkeys(instances):
        series[instance.series_uid].append(reference(Frame(instance)))
    return [item(SeriesInstanceUID=uid, **{keyword: members}) for uid, members in series.items()]


def _pieces(dataset: Item) -> list[bytes]:
    return [piece for tag in sorted(dataset) for piece in dataset[tag]]


def _field(vr: str, value: Any) -> bytes:
    if vr == "SQ":
        members = (b"".join(_pieces(member)) for member in value)
        return b"".join(_ITEM_TAG + struct.pack("<I", len(member)) + member for member in members)
    if vr == "OB":
        return value
    if vr in _NUMBERS:
        return np.asarray(divmod(Tag(value), 1 << 16) if vr == "AT" else value, _NUMBERS[vr]).tobytes()
    return "\\".join(map(str, value if isinstance(value, list) else [value])).encode(errors="replace")


@cache
def _entry(keyword: str) -> tuple[int, str, Callable[[int], bytes]]:
    """An attribute's tag, its VR, and what stands before a value of a given length."""
    tag, vr = Tag(keyword), "OB" if keyword == "PixelData" else dictionary_VR(keyword)
    form = struct.Struct("<HH2s2xI" if vr in EXPLICIT_VR_LENGTH_32 else "<HH2sH")
    return int(tag), vr, partial(form.pack, tag.group, tag.element, vr.encode())
