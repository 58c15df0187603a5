"""What the listener needs to know of a header.

Parsing one takes longer than storing a slice, so what the images of a series share is parsed once.
"""

import threading
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO

from pydicom import Dataset
from pydicom.datadict import tag_for_keyword
from pydicom.filereader import read_dataset

from engine.reports.provenance import is_own_result
from engine.study import day, text
from engine.terms import Modality
from engine.triage import keeps_pixels

SOP_INSTANCE_UID = tag_for_keyword("SOPInstanceUID")
# These differ between the images of a series, and have no bearing on a label.
_PER_IMAGE = (
    *("SOPInstanceUID", "InstanceNumber", "InstanceCreationTime", "ContentTime", "ReferencedImageSequence"),
    *("AcquisitionNumber", "AcquisitionTime", "AcquisitionDateTime", "TriggerTime"),
    *("TemporalPositionIdentifier", "ImagePositionPatient", "SliceLocation", "InStackPositionNumber"),
    *("WindowCenter", "WindowWidth", "SmallestImagePixelValue", "LargestImagePixelValue"),
)
_PER_IMAGE_TAGS = frozenset(map(tag_for_keyword, _PER_IMAGE))
# A parsed header can be a hundred times its size, which 64 senders at once must not multiply.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Label:
    study_uid: str
    patient_id: str
    accession_number: str
    study_date: str
    queue: Modality
    is_own_result: bool
    is_usable: bool  # an assessment might read its pixels


def bears_on_label(tag: int) -> bool:
    is_private, is_group_length = tag & 0x10000, not tag & 0xFFFF
    return not (is_private or is_group_length or tag in _PER_IMAGE_TAGS)


@lru_cache(maxsize=32)
def read_label(elements: bytes, little_endian: bool) -> Label:
    with _one_at_a_time:
        return _label_of(_parsed(elements, little_endian))


def read_instance_uid(element: bytes, little_endian: bool) -> str:
    with _one_at_a_time:
        return text(_parsed(element, little_endian), "SOPInstanceUID")


def is_vr(code: bytes) -> bool:
    return code.isalpha() and code.isupper()


def _parsed(elements: bytes, little_endian: bool) -> Dataset:
    return read_dataset(BytesIO(elements), not is_vr(elements[4:6]), little_endian)


def _label_of(header: Dataset) -> Label:
    return Label(
        study_uid=text(header, "StudyInstanceUID"),
        patient_id=text(header, "PatientID"),
        accession_number=text(header, "AccessionNumber"),
        study_date=str(day(header, "StudyDate") or ""),
        queue=Modality.MRI if text(header, "Modality") == Modality.MRI else Modality.MAMMOGRAPHY,
        is_own_result=is_own_result(header),
        is_usable=keeps_pixels(header),
    )
