import re
import subprocess
from dataclasses import replace

import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset

from engine.assessment import summarise
from engine.options import Options
from engine.pipeline import Assessor
from engine.reports.identity import identity
from engine.reports.options import ReportOptions, ResultKind
from engine.study import Instance, Study, read_studies
from engine.terms import Population
from tests.engine.reports import samples
from training.phantoms import mammography, mri

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # pydicom's, on the headers spoilt here

_UNCHECKED = re.compile(
    "The VR checker does not support this|Reading unknown/unsupported SpecificCharacterSet"
)
ABSENT = dict.fromkeys(
    ("StudyID", "PatientBirthDate", "PatientSex", "AccessionNumber", "StudyTime", "StudyDate", "PatientName")
) | {"ReferringPhysicianName": None, "PatientAge": None}
MALFORMED = {
    "PatientName": "a^b^c^^^^",
    "PatientSex": "U",
    "PatientBirthDate": "00000000",
    "PatientAge": "56",
    "StudyDate": "00010101",
    "StudyTime": "9 am",
    "StudyID": "1" * 20,
    "StudyDescription": "Breast\tscreening",
    "ReferringPhysicianName": "a^b^c^d^e^f",
}
IN_UTF_8 = [
    ("ISO_IR 100", {"PatientName": "Müller^Søs"}),
    ("ISO_IR 126", {"PatientName": "Παππά^Ελένη"}),
    ("\\ISO 2022 IR 87", {"PatientName": "Hasegawa^Sakurako=長谷川^桜子=はせがわ^さくらこ"}),
    ("ISO IR 192", {"PatientName": "Nguyễn^Thị"}),
]
TOO_LONG_IN_UTF_8 = [
    ("ISO_IR 144", {"PatientName": "Александрова^Екатерина^Владимировна"}),
    ("ISO_IR 144", {"AccessionNumber": "МГ-ЦЕНТР-240001"}),
    ("\\ISO 2022 IR 87", {"PatientName": "Yamada^Hanako=山田^花子", "StudyDescription": "乳房撮影検査" * 4}),
]


def assert_valid(results):
    for result in results:
        verdict = subprocess.run(["dciodvfy", result.path], capture_output=True, text=True, errors="replace")
        assert "Error" not in verdict.stderr, f"{result.path.name}: {verdict.stderr}"
        assert verdict.returncode == 0
        if result.kind in (ResultKind.REPORT, ResultKind.REGIONS):
            dump = subprocess.run(["dsrdump", result.path], capture_output=True, check=True)
            assert [line for line in dump.stderr.decode().splitlines() if not _UNCHECKED.search(line)] == []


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

    @pytest.mark.parametrize(("character_set", "texts"), IN_UTF_8 + TOO_LONG_IN_UTF_8)
    def test_her_name_and_our_own_text_survive_any_character_set(self, character_set, texts):
        view = mammography.mammogram(3)[0]
        view.update({"SpecificCharacterSet": character_set} | texts)
        results = samples.files(replace(samples.examine([view]), notes=("Age ≥ 50.",)))
        assert_valid(results)
        for result in results:
            assert {keyword: pydicom.dcmread(result.path).get(keyword) for keyword in texts} == texts
        said = "Age ≥ 50." if (character_set, texts) in IN_UTF_8 else "Age >= 50."
        assert said in samples.paragraph(pydicom.dcmread(results[0].path), "Comment")

    def test_a_control_character_in_a_quoted_description_spoils_no_report(self):
        results = samples.files(replace(samples.refusal(), notes=("Series 4 a\0b\x1bc\udcff.",)))
        assert_valid(results)
        assert "Series 4 a b c ." in samples.paragraph(pydicom.dcmread(results[0].path), "Comment")

    def test_results_on_a_view_with_odd_display_attributes_are_valid(self):
        view = mammography.mammogram(3)[0]
        view.PatientOrientation, view.VOILUTFunction = ["p", "sideways"], "CURVED"
        view.RescaleSlope, view.RescaleIntercept = 0, 0
        assert_valid(samples.files(samples.examine([view])))

    @pytest.mark.parametrize(
        "studies", ["real_mammograms", pytest.param("real_mris", marks=pytest.mark.slow)]
    )
    def test_results_of_the_real_studies_are_valid_and_hold_the_numbers_of_the_json(self, studies, request):
        for study in read_studies([request.getfixturevalue(studies)]):
            findings = Assessor(options=Options(population=Population.WHITE)).examine(study)
            results = samples.files(findings)
            assert {result.kind for result in results} == set(ResultKind)
            assert_valid(results)
            samples.assert_same_numbers(results[0].path, summarise(findings).to_json())


def test_what_a_pacs_matches_on_is_copied_and_old_date_forms_are_mended():
    header = Dataset()
    matched = {"PatientID": "<b>../=1", "IssuerOfPatientID": "North", "AccessionNumber": "A" * 20}
    header.update(matched | {"PatientBirthDate": "1968.01.31", "StudyTime": "09:30:00", "PatientSex": "f"})
    copy = identity(header)
    assert {keyword: copy.get(keyword) for keyword in matched} == matched
    assert (copy["PatientBirthDate"], copy["StudyTime"], copy["PatientSex"]) == ("19680131", "093000", "F")


@given(st.text("0123456789.:-FY ", max_size=14))
def test_a_date_or_time_is_either_valid_or_empty(value):
    header = Dataset()
    header.update(
        dict.fromkeys(("PatientBirthDate", "StudyDate", "StudyTime", "PatientSex", "PatientAge"), value)
    )
    for keyword, copied in identity(header).items():
        pydicom.valuerep.validate_value(pydicom.datadict.dictionary_VR(keyword), copied, pydicom.config.RAISE)
