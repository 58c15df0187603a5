"""What all results for one study share: the patient, the maker, the time, and how series are named."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import highdicom as hd
from pydicom import Dataset
from pydicom.uid import ExplicitVRLittleEndian

from engine.findings import Findings
from engine.mri.findings import Frame
from engine.reports.edition import Edition
from engine.reports.identity import identity
from engine.reports.wording import RESEARCH_MARK
from engine.study import Instance, numbers, text
from engine.version import NAME, VERSION

_LOWEST_SERIES_NUMBER = 9000
_HIGHEST_SOURCE_NUMBER = 2_000_000_000  # leaves room below the 2³¹ that a series number may reach
_SERIES_PER_GENERATION = 20


@dataclass(frozen=True)
class Series:
    place: int  # from 1: the order in a viewer's list
    title: str


@dataclass(frozen=True, eq=False)
class Imprint:
    findings: Findings
    edition: Edition

    def uid(self, *purpose: object) -> str:
        return derived_uid(self.edition.seed, *purpose)

    def tracking_uid(self, finding_name: str) -> str:
        """Joins a finding in the two SRs to its segment."""
        return self.uid("finding", finding_name)

    def new(self, sop_class_uid: str, modality: str, series: Series, instance_number: int = 1) -> Dataset:
        """An object with its Patient, Study, Series, Equipment and SOP Common modules."""
        dataset = hd.SOPClass(
            study_instance_uid=self.findings.study.uid,
            series_instance_uid=self.uid("series", series.place),
            series_number=self._first_series_number + series.place,
            series_description=self._description(series.title),
            sop_instance_uid=self.uid("instance", series.place, instance_number),
            sop_class_uid=sop_class_uid,
            instance_number=instance_number,
            modality=modality,
            manufacturer=NAME,
            manufacturer_model_name=NAME,
            software_versions=VERSION,
            device_serial_number="none",
            transfer_syntax_uid=ExplicitVRLittleEndian,
            specific_character_set="ISO_IR 192",
            content_qualification="RESEARCH" if self.findings.research else None,
        )
        dataset.update(self._identity)
        for event in ("InstanceCreation", "Series", "Content"):
            if event != "Content" or "ContentDate" in dataset:
                self.stamp(dataset, event)
        return dataset

    def stamp(self, dataset: Dataset, event: str) -> None:
        """Set the attributes <event>Date and <event>Time to the edition's."""
        setattr(dataset, f"{event}Date", f"{self.edition.created:%Y%m%d}")
        setattr(dataset, f"{event}Time", f"{self.edition.created:%H%M%S}")

    def _description(self, title: str) -> str:
        if self.edition.replaces:
            title = f"{title} v{self.edition.generation}, replaces earlier"
        return (f"{RESEARCH_MARK}. {title}" if self.findings.research else f"{title} ({NAME})")[:64]

    @cached_property
    def _identity(self) -> Dataset:
        return identity(self.findings.study.header)

    @cached_property
    def _first_series_number(self) -> int:
        """Past every source series, which some scanners number in the millions."""
        headers = {instance.series_uid: instance.header for instance in self.findings.study.instances}
        highest = max((n for header in headers.values() for n in numbers(header, "SeriesNumber")), default=0)
        next_thousand = (int(min(highest, _HIGHEST_SOURCE_NUMBER)) // 1000 + 1) * 1000
        earlier = _SERIES_PER_GENERATION * (self.edition.generation - 1)
        return max(next_thousand, _LOWEST_SERIES_NUMBER) + earlier


def derived_uid(*parts: object) -> str:
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return f"2.25.{UUID(bytes=digest[:16], version=5).int}"


def item(**attributes: Any) -> Dataset:
    """A sequence item with these attributes."""
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def reference(frame: Frame) -> Dataset:
    found = item(
        ReferencedSOPClassUID=text(frame.instance.header, "SOPClassUID"),
        ReferencedSOPInstanceUID=frame.instance.uid,
    )
    if frame.number:
        found.ReferencedFrameNumber = frame.number
    return found


def references_by_series(instances: Iterable[Instance], keyword: str) -> list[Dataset]:
    """One item for each series, which lists its instances under `keyword`."""
    series: dict[str, list[Dataset]] = defaultdict(list)
    for instance in dict.fromkeys(instances):
        series[instance.series_uid].append(reference(Frame(instance)))
    return [item(SeriesInstanceUID=uid, **{keyword: members}) for uid, members in series.items()]
