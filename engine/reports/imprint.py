"""What all results for one study share: the patient, the maker, the time, and how series are named."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

from pydicom import Dataset

from engine.findings import Findings
from engine.reports.edition import Edition
from engine.reports.identity import identity
from engine.reports.items import encoded, item, whole_object
from engine.reports.wording import replacing
from engine.study import numbers
from engine.terms import RESEARCH_MARK
from engine.version import NAME, VERSION

_LOWEST_SERIES_NUMBER = 9000
_HIGHEST_SOURCE_NUMBER = 2_000_000_000  # leaves room below the 2³¹ that a series number may reach
_SERIES_PER_GENERATION = 20


@dataclass(frozen=True)
class Slot:
    """Where an object stands in a viewer's list."""

    series: int  # from 1
    title: str
    instance: int = 1


@dataclass(frozen=True, eq=False)
class Imprint:
    findings: Findings
    edition: Edition

    def uid(self, *purpose: object) -> str:
        return derived_uid(self.edition.seed, *purpose)

    def tracking_uid(self, finding_name: str) -> str:
        """Joins a finding in the two SRs to its segment."""
        return self.uid("finding", finding_name)

    def new(self, sop_class_uid: str, slot: Slot, *modules: Dataset, **attributes: Any) -> Dataset:
        """An object of these modules and attributes, and of the ones that every result has."""
        return whole_object(
            self._shared,
            *modules,
            SOPClassUID=sop_class_uid,
            SOPInstanceUID=self.uid("instance", slot.series, slot.instance),
            InstanceNumber=slot.instance,
            SeriesInstanceUID=self.uid("series", slot.series),
            SeriesNumber=self._first_series_number + slot.series,
            SeriesDescription=self.description(slot.title),
            **attributes,
        )

    def dated(self, event: str) -> Dataset:
        """The edition's <event>Date and <event>Time."""
        created = self.edition.created
        return item(**{f"{event}Date": f"{created:%Y%m%d}", f"{event}Time": f"{created:%H%M%S}"})

    def description(self, title: str) -> str:
        if self.edition.replaces:
            title = f"{title} {replacing(self.edition)}"
        return (f"{RESEARCH_MARK}. {title}" if self.findings.research else f"{title} ({NAME})")[:64]

    @cached_property
    def _shared(self) -> Dataset:
        maker = item(
            Manufacturer=NAME, ManufacturerModelName=NAME, SoftwareVersions=VERSION, DeviceSerialNumber="none"
        )
        times = self.dated("InstanceCreation"), self.dated("Series")
        research = {"ContentQualification": "RESEARCH"} if self.findings.research else {}
        return encoded(item(identity(self.findings.study.header), maker, *times, **research))

    @cached_property
    def _first_series_number(self) -> int:
        """Past every source series, which some scanners number in the millions."""
        headers = {instance.series_uid: instance.header for instance in self.findings.study.instances[::-1]}
        highest = max((n for header in headers.values() for n in numbers(header, "SeriesNumber")), default=0)
        next_thousand = (int(min(highest, _HIGHEST_SOURCE_NUMBER)) // 1000 + 1) * 1000
        earlier = _SERIES_PER_GENERATION * (self.edition.generation - 1)
        return max(next_thousand, _LOWEST_SERIES_NUMBER) + earlier


def derived_uid(*parts: object) -> str:
    digest = hashlib.sha256("/".join(map(str, parts)).encode()).digest()
    return f"2.25.{UUID(bytes=digest[:16], version=5).int}"
