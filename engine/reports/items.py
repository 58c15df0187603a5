"""Datasets that pydicom writes quickly.

Making and encoding content items would take most of the results' time, and most items are the same in
every report. pydicom copies an element that it has read without parsing it, provided that every dataset
around it keeps the encoding. So constant items are encoded once, and all others are made by `item`.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cache, lru_cache
from io import BytesIO
from typing import Any

from pydicom import DataElement, Dataset, FileMetaDataset
from pydicom.charset import convert_encodings, default_encoding
from pydicom.datadict import dictionary_VR
from pydicom.filebase import DicomBytesIO
from pydicom.filereader import read_dataset
from pydicom.filewriter import write_dataset
from pydicom.tag import BaseTag, Tag
from pydicom.uid import ExplicitVRLittleEndian
from pydicom.valuerep import format_number_as_ds

from engine.mri.findings import Frame
from engine.study import Instance, text

UTF_8 = "ISO_IR 192"


def item(*bases: Dataset, **attributes: Any) -> Dataset:
    """A new dataset with the elements of `bases`, and these attributes in place of theirs."""
    elements = {tag: element for base in bases for tag, element in base.items()}
    for keyword, value in attributes.items():
        tag, vr = _entry(keyword)
        elements[tag] = DataElement(tag, vr, value)
    dataset = Dataset(elements)
    dataset.set_original_encoding(False, True, default_encoding)
    return dataset


def whole_object(*modules: Dataset, **attributes: Any) -> Dataset:
    """An item that can be saved as a file."""
    dataset = item(*modules, **attributes, SpecificCharacterSet=UTF_8)
    dataset.set_original_encoding(False, True, convert_encodings(UTF_8))
    dataset.file_meta = FileMetaDataset(item(TransferSyntaxUID=ExplicitVRLittleEndian))
    return dataset


def encoded(dataset: Dataset) -> Dataset:
    """The same item, ready to be copied into any number of objects."""
    buffer = DicomBytesIO()
    buffer.is_implicit_VR, buffer.is_little_endian = False, True
    write_dataset(buffer, dataset, UTF_8)
    return read_dataset(BytesIO(buffer.getvalue()), is_implicit_VR=False, is_little_endian=True)


@lru_cache(maxsize=1024)
def constant(make: Callable[..., Dataset], *arguments: Hashable) -> Dataset:
    """`make(*arguments)`, made and encoded once. It is shared: vary it through `item`."""
    return encoded(make(*arguments))


def decimals(numbers: Iterable[float]) -> list[str]:
    """Valid decimal strings, which hold at most 16 characters."""
    return [format_number_as_ds(round(float(number), 8)) for number in numbers]


def reference(frame: Frame) -> Dataset:
    sop_class = constant(_sop_class, text(frame.instance.header, "SOPClassUID"))
    number = {"ReferencedFrameNumber": frame.number} if frame.number else {}
    return item(sop_class, ReferencedSOPInstanceUID=frame.instance.uid, **number)


def references_by_series(instances: Iterable[Instance], keyword: str) -> list[Dataset]:
    """One item for each series, which lists its instances under `keyword`."""
    series: dict[str, list[Dataset]] = defaultdict(list)
    for instance in dict.fromkeys(instances):
        series[instance.series_uid].append(reference(Frame(instance)))
    return [item(SeriesInstanceUID=uid, **{keyword: members}) for uid, members in series.items()]


def _sop_class(uid: str) -> Dataset:
    return item(ReferencedSOPClassUID=uid)


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), "OB" if keyword == "PixelData" else dictionary_VR(keyword)
