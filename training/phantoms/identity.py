"""Who a phantom is: the patient, study and series header that every phantom image shares."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

from engine.study import PHANTOM_MANUFACTURER
from engine.terms import Modality

EXAM_DAY = date(2024, 6, 3)


@dataclass(frozen=True, kw_only=True)
class Visit:
    """One exam of phantom woman number `seed`. Equal visits give equal UIDs."""

    seed: int
    modality: Modality
    age_years: int = 56
    day: date = EXAM_DAY

    @property
    def patient_id(self) -> str:
        return f"PH{self.seed:04}"

    @property
    def accession_number(self) -> str:
        return self.uid("accession")[-12:]

    def uid(self, *parts: object) -> str:
        """The UID of the thing that `parts` name within this visit."""
        return uid.generate_uid(entropy_srcs=[repr((self.seed, str(self.modality), self.day, *parts))])

    def header(
        self, sop_class: str, *, series: int, instance: int, model: str, variant: object = ""
    ) -> Dataset:
        """The header of one image. Series that differ in `model` or `variant` get UIDs of their own."""
        image = Dataset()
        image.file_meta = FileMetaDataset()
        image.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        image.SOPClassUID = sop_class
        image.SOPInstanceUID = self.uid(model, variant, series, instance)
        image.SeriesInstanceUID = self.uid(model, variant, series)
        image.StudyInstanceUID = self.uid()
        image.SeriesNumber, image.InstanceNumber = series, instance

        born = self.day - timedelta(days=round(365.25 * self.age_years) + 100)
        image.PatientName, image.PatientID = f"Phantom^{self.seed:04}", self.patient_id
        image.PatientBirthDate, image.PatientAge = f"{born:%Y%m%d}", f"{self.age_years:03}Y"
        image.PatientSex = "F"

        image.StudyDate = image.SeriesDate = image.ContentDate = f"{self.day:%Y%m%d}"
        image.StudyTime = image.ContentTime = "090000"
        image.StudyID, image.AccessionNumber, image.ReferringPhysicianName = "1", self.accession_number, ""
        image.Modality, image.BodyPartExamined = self.modality.value, "BREAST"
        image.Manufacturer, image.ManufacturerModelName = PHANTOM_MANUFACTURER, model
        return image


def write(datasets: Iterable[Dataset], folder: Path) -> list[Path]:
    """Save each image in `folder`, named by its UID."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for dataset in datasets:
        paths.append(folder / f"{dataset.SOPInstanceUID}.dcm")
        dataset.save_as(paths[-1], enforce_file_format=True)
    return paths
