"""What all results for one study share: the patient, the maker, the time, and how series are named."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import UUID

from pydicom.uid import ExplicitVRLittleEndian

from engine.findings import Findings
from engine.reports.edition import Edition, ResultFile
from engine.reports.identity import identity
from engine.reports.items import UTF_8, Item, item, save
from engine.reports.options import ResultKind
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

    kind: ResultKind
    series: int  # from 1
    title: str
    instance: int = 1


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """An object that is ready to be written."""

    kind: ResultKind
    file_name: str
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str
    elements: Item

    def write(self, folder: Path) -> ResultFile:
        file_meta = item(
            FileMetaInformationVersion=b"\0\1",
            MediaStorageSOPClassUID=self.sop_class_uid,
            MediaStorageSOPInstanceUID=self.sop_instance_uid,
            TransferSyntaxUID=ExplicitVRLittleEndian,
            ImplementationClassUID=derived_uid(NAME),
        )
        save(file_meta, self.elements, folder / self.file_name)
        return ResultFile(
            kind=self.kind,
            path=folder / self.file_name,
            sop_class_uid=self.sop_class_uid,
            sop_instance_uid=self.sop_instance_uid,
            series_uid=self.series_uid,
        )


@dataclass(frozen=True, eq=False)
class Imprint:
    findings: Findings
    edition: Edition

    def uid(self, *purpose: object) -> str:
        return derived_uid(self.edition.seed, *purpose)

    def tracking_uid(self, finding_name: str) -> str:
        """Joins a finding in the two SRs to its segment."""
        return self.uid("finding", finding_name)

    def new(self, sop_class_uid: str, slot: Slot, *modules: Item, **attributes: Any) -> Result:
        """An object of these modules and attributes, and of the ones that every result has."""
        number = self._first_series_number + slot.series
        series_uid, uid = self.uid("series", slot.series), self.uid("instance", slot.series, slot.instance)
        return Result(
            kind=slot.kind,
            file_name=f"{slot.kind}-{number}-{slot.instance}.dcm",
            sop_class_uid=str(sop_class_uid),
            sop_instance_uid=uid,
            series_uid=series_uid,
            elements=item(
                self._shared,
                *modules,
                SOPClassUID=sop_class_uid,
                SOPInstanceUID=uid,
                InstanceNumber=slot.instance,
                SeriesInstanceUID=series_uid,
                SeriesNumber=number,
                SeriesDescription=self.description(slot.title),
                **attributes,
            ),
        )

    def dated(self, event: str) -> Item:
        """The edition's <event>Date and <event>Time."""
        created = self.edition.created
        return item(**{f"{event}Date": f"{created:%Y%m%d}", f"{event}Time": f"{created:%H%M%S}"})

    def description(self, title: str) -> str:
        """The title leads, since a viewer's list shows only the first words."""
        later = f" {replacing(self.edition)}" if self.edition.replaces else ""
        whole = f"{title} {RESEARCH_MARK}{later}" if self.findings.research else f"{title}{later} ({NAME})"
        return whole[:64]

    @cached_property
    def _shared(self) -> Item:
        return item(
            self.dated("InstanceCreation"),
            self.dated("Series"),
            item(ContentQualification="RESEARCH") if self.findings.research else {},
            SpecificCharacterSet=UTF_8,
            Manufacturer=NAME,
            ManufacturerModelName=NAME,
            SoftwareVersions=VERSION,
            DeviceSerialNumber="none",
            **identity(self.findings.study.header),
        )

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
