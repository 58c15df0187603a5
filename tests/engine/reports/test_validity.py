import subprocess
from dataclasses import replace

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset

from engine.reports.identity import identity
from engine.reports.options import ReportOptions, ResultKind
from engine.study import Instance, Study
from tests.engine.reports import samples
from training.phantoms import mammography, mri

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom's, on the headers spoilt here

ABSENT = dict.fromkeys(
    ("StudyID", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyTime", "StudyDate", "PatientName")
) | {"ReferringPhysicianName": None, "PatientAge": None}
MALFORMED = {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "9 am", "PatientAge": "56"}
NAMES = {
    "ISO_IR 100": "Müller^Søs",
    "ISO_IR 144": "Иванова^Анна",
    "\\ISO 2022 IR 87": "Yamada^Hanako=山田^花子",
    "ISO IR 192": "Nguyễn^Thị",
}


def assert_valid(results):
    for result in results:
        verdict = subprocess.run(["dciodvfy", result.path], capture_output=True, text=True, errors="replace")
        assert "Error" not in verdict.stderr, f"{result.path.name}: {verdict.stderr}"
        assert verdict.returncode == 0
        if result.kind in (ResultKind.REPORT, ResultKind.REGIONS):
            dump = subprocess.run(["dsrdump", result.path], capture_output=True, text=True, check=True)
            assert [line for line in dump.stderr.splitlines() if "ISO_IR 192" not in line] == []


@pytest.mark.needs("dciodvfy", "dsrdump")
class TestValidators:
    @pytest.mark.parametrize("findings", [samples.scored_mammogram, samples.scored_mri])
    @pytest.mark.parametrize("header", [{}, ABSENT, MALFORMED], ids=["complete", "absent", "malformed"])
    def test_every_kind_of_result_is_valid(self, findings, header):
        results = samples.files(samples.with_header(findings(), **header))
        assert {result.kind for result in results} == set(ResultKind)
        assert_valid(results)

    @pytest.mark.parametrize("header", [{}, ABSENT, MALFORMED], ids=["complete", "absent", "malformed"])
    def test_a_refusal_is_valid(self, header):
        assert_valid(samples.files(samples.with_header(samples.refusal(), **header)))

    def test_a_header_that_names_nothing_but_its_study_still_gets_a_valid_refusal(self, tmp_path):
        header = Dataset()
        header.StudyInstanceUID = "1.2.3"
        assert_valid(
            samples.files(replace(samples.refusal(), study=Study("1.2.3", (Instance(tmp_path, header),))))
        )

    def test_a_later_research_edition_is_valid_with_any_options(self):
        findings = replace(samples.scored_mammogram(), research=True)
        edition = replace(samples.EDITION, seed="later", generation=12, replaces=samples.files(findings))
        options = ReportOptions(kinds=set(ResultKind), series_per_view=True, placeholder_orientation=False)
        assert_valid(samples.files(findings, options, edition))

    def test_results_on_a_multi_frame_source_are_valid(self):
        exam = mri.exam(3, layout=mri.Layout.ENHANCED, grid=mri.field_of_view(side=samples.Side.LEFT))
        assert_valid(samples.files(samples.examine(exam)))

    def test_results_on_views_with_no_spacing_or_orientation_are_valid(self):
        views = mammography.mammogram(3, look="raw")[:2]
        for view in views:
            del view.ImagerPixelSpacing, view.PatientOrientation
        assert_valid(samples.files(samples.examine(views)))

    @pytest.mark.parametrize(("character_set", "name"), NAMES.items())
    def test_her_name_and_our_own_text_survive_any_character_set(self, character_set, name):
        view = mammography.mammogram(3)[0]
        view.SpecificCharacterSet, view.PatientName = character_set, name
        results = samples.files(replace(samples.examine([view]), notes=("Age ≥ 50.",)))
        assert_valid(results)
        assert {str(pydicom.dcmread(result.path).PatientName) for result in results} == {name}
        assert "Age ≥ 50." in samples.paragraph(pydicom.dcmread(results[0].path), "Comment")


def test_what_a_pacs_matches_on_is_copied_and_old_date_forms_are_mended():
    header = Dataset()
    matched = {"PatientID": "<b>../=1", "IssuerOfPatientID": "North", "AccessionNumber": "A" * 20}
    header.update(matched | {"PatientBirthDate": "1968.01.31", "StudyTime": "09:30:00", "PatientSex": "f"})
    copy = identity(header)
    assert {keyword: copy.get(keyword) for keyword in matched} == matched
    assert (copy.PatientBirthDate, copy.StudyTime, copy.PatientSex) == ("19680131", "093000", "F")


@given(st.text("0123456789.:-FY ", max_size=14))
def test_a_date_or_time_is_either_valid_or_empty(value):
    header = Dataset()
    header.update(
        dict.fromkeys(("PatientBirthDate", "StudyDate", "StudyTime", "PatientSex", "PatientAge"), value)
    )
    for element in identity(header):
        if element.VR in ("DA", "TM", "AS", "CS"):
            pydicom.valuerep.validate_value(element.VR, element.value, pydicom.config.RAISE)
