import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import Dataset, uid

from engine.errors import Reason, Refusal
from engine.mammography.exclusions import is_mammogram
from engine.mammography.views import may_be_used, select_views, slot_of
from engine.options import Options
from engine.study import Instance, Study
from tests.engine.mammography.exams import L_CC, L_MLO, R_CC, another, code, edit, phantom, unlabelled

CC = "399162004"
SYNTHETIC = {"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]}
TOMOSYNTHESIS = {"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 50}
AS_CT = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "SeriesDescription": "L CC Tomosynthesis"}
SECONDARY = {"ImageType": ["DERIVED", "SECONDARY"]}
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
MENU = "AcquisitionDeviceProcessingDescription"


def modified(value, scheme="SCT"):
    return {"ViewCodeSequence": [code(CC, ViewModifierCodeSequence=[code(value, scheme)])]}


def image_type(*more):
    return {"ImageType": ["DERIVED", "PRIMARY", *more]}


def select(images, options=None, **more):
    study = Study("1.2.3", tuple(Instance(Path(), image) for image in images))
    return select_views(study, options or Options(), **more)


def chosen(selection):
    return [candidates[0].uid for candidates in selection.candidates.values()]


def refusal(images, options=None):
    with pytest.raises(Refusal) as raised:
        select(images, options)
    return raised.value


@pytest.mark.parametrize(
    ("attributes", "name", "is_screening"),
    [
        (modified("399055006"), "Spot", False),
        (modified("R-102D7", "SRT"), "Spot", False),
        ({"PaddleDescription": "7.5CM SPOT"}, "Spot", False),
        ({"SeriesDescription": "LSCC"}, "Spot", False),
        ({MENU: "L CC SPOT"}, "Spot", False),
        ({"ViewModifierCodeSequence": [code("399055006")]}, "Spot", False),
        (modified("399163009"), "Magnified", False),
        ({MENU: "L MAG,CC"}, "Magnified", False),
        ({"ViewPosition": "CC MAG"}, "Magnified", False),
        ({"PaddleDescription": "10CM MAG"}, "Magnified", False),
        ({"EstimatedRadiographicMagnificationFactor": 1.5}, "Magnified", False),
        ({"DistanceSourceToDetector": 700, "DistanceSourceToPatient": 390}, "Magnified", False),
        ({"ViewCodeSequence": [code("G-8310", "SRT")]}, "Specimen", False),
        (image_type("SPECIMEN"), "Specimen", False),
        (image_type("STEREO_SCOUT"), "Biopsy", False),
        (image_type("PREFIRE_MINUS"), "Biopsy", False),
        (image_type("POSTMARKER"), "Biopsy", False),
        (image_type("POST_CONTRAST", "", "LOW_ENERGY"), "Contrast", False),
        (image_type("RECOMBINED"), "Contrast", False),
        ({"ContrastBolusAgent": "Iohexol"}, "Contrast", False),
        ({"QualityControlImage": "YES"}, "Quality", False),
        (modified("399197002"), "Rolled", True),
        (modified("399161006"), "Cleavage", True),
        (modified("442581004"), "Additional", True),
        (SYNTHETIC, "Synthetic", True),
        ({"SeriesDescription": "L CC C-View"}, "Synthetic", True),
        ({MENU: "L CC S-View"}, "Synthetic", True),
        (TOMOSYNTHESIS, "Tomosynthesis", True),
        ({"VolumetricProperties": "VOLUME"}, "Tomosynthesis", True),
        (image_type("TOMO_PROJ"), "Tomosynthesis", True),
        (AS_CT, "Tomosynthesis", True),
        ({"SOPClassUID": uid.CTImageStorage}, "Tomosynthesis", True),
        ({"PhotometricInterpretation": "RGB"}, "Colour", True),
        ({"SOPClassUID": uid.MammographyCADSRStorage, "Modality": "SR"}, "Not a mammogram", True),
    ],
)
def test_a_later_image_of_another_kind_is_left_out_by_name(attributes, name, is_screening):
    images = phantom()
    extra = another(images[L_CC], AcquisitionTime="120000", **attributes)
    selection = select([extra, *images])
    assert chosen(selection) == [image.SOPInstanceUID for image in images]
    [entry] = selection.left_out
    assert (entry.sop_instance_uid, entry.reason[: len(name)]) == (extra.SOPInstanceUID, name)
    assert selection.is_screening is is_screening
    assert not may_be_used(extra)


@pytest.mark.parametrize(
    "attributes",
    [
        image_type("TOMO_2D", "LEFT"),
        {"EstimatedRadiographicMagnificationFactor": 1.073, "PaddleDescription": "24X29 FAST"},
        {"PaddleDescription": "STANDARD IMAGING 24X30"},
        {"SeriesDescription": "Mammographie image screening", "ProtocolName": "L CC ComboHD Tomo"},
        {"PartialView": "NO", "QualityControlImage": "NO", "ContrastBolusAgent": ""},
        *({MENU: menu} for menu in ("PREMIUM_VIEW", "L MAMMOGRAPHY,CC", "L CC 2D+TOMO")),
        {"ViewPosition": "ML"},  # the code is trusted first
    ],
)
def test_ordinary_headers_are_not_mistaken_for_special_views(attributes):
    assert str(slot_of(edit(phantom()[L_CC], **attributes))) == "L CC"


@pytest.mark.parametrize(
    "attributes",
    [
        *({"ViewCodeSequence": [code(value)]} for value in ("399260004", "399352003", "399192008")),
        *({"ViewPosition": label} for label in ("ML", "LM", "LMO", "XCCL", "CV")),
        *(
            {"SeriesDescription": label}
            for label in ("L ML", "LML", "LLM", "LXCCL", "CC and MLO", "Screening")
        ),
    ],
)
def test_another_view_never_fills_a_standard_slot(attributes):
    images = phantom()
    unlabelled(images[L_MLO], **attributes)
    selection = select(images)
    assert [str(slot) for slot in selection.missing] == ["L MLO"]
    assert len(selection.left_out) == 1


@pytest.mark.parametrize("label", ["L exaggerated CC", "LCC exag", "L cranio-caudal exaggerated laterally"])
def test_an_exaggerated_view_in_words_is_not_a_cc(label):
    assert slot_of(unlabelled(phantom()[L_CC], SeriesDescription=label)) == "XCC is not a standard view"


@pytest.mark.parametrize(
    ("original", "copy"),
    [
        ({}, SECONDARY),
        ({}, CAPTURE),
        (SECONDARY, SECONDARY | CAPTURE),  # some units call all their processed images secondary
    ],
)
def test_a_later_secondary_image_is_no_retake(original, copy):
    images = [edit(image, **original) for image in phantom()]
    extra = another(images[L_CC], AcquisitionTime="120000", **copy)
    selection = select([extra, *images, *map(another, phantom("raw"))])
    assert chosen(selection) == [image.SOPInstanceUID for image in images]
    [entry] = selection.left_out
    assert (entry.sop_instance_uid, "secondary" in entry.reason) == (extra.SOPInstanceUID, True)


@given(
    st.sampled_from(["LMLO", "L MLO", "l-mlo", "Left medio-lateral oblique", "MAMMO_L_MLO_2D", "MLO left"])
)
def test_view_and_side_are_read_from_a_description(description):
    image = unlabelled(phantom()[L_MLO], SeriesDescription=description, ImageLaterality=None)
    assert str(slot_of(image)) == "L MLO"


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ({"AcquisitionTime": "0901", "InstanceNumber": 9}, {"AcquisitionTime": "090130.5"}),
        ({"AcquisitionTime": "235900"}, {"AcquisitionDate": "20990101", "AcquisitionTime": "000100"}),
        (
            {"ContentTime": "0800", "AcquisitionTime": "1000"},
            {"ContentTime": "0900", "AcquisitionTime": None},
        ),
        ({"InstanceNumber": 9}, {"InstanceNumber": 10}),
    ],
)
def test_the_later_of_two_images_comes_first_in_either_order_of_arrival(earlier, later):
    pair = [another(phantom()[R_CC], **attributes) for attributes in (earlier, later)]
    assert chosen(select(pair)) == chosen(select(pair[::-1])) == [pair[1].SOPInstanceUID]


def test_presentation_views_are_preferred_unless_raw_ones_are_asked_for():
    shown, raw = phantom(), [another(image, AcquisitionTime="120000") for image in phantom("raw")]
    assert chosen(select(raw + shown)) == [image.SOPInstanceUID for image in shown]
    assert chosen(select(raw + shown, prefer_raw=True)) == [image.SOPInstanceUID for image in raw]


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        (SYNTHETIC, Reason.SYNTHETIC_ONLY),
        (TOMOSYNTHESIS, Reason.NO_STANDARD_VIEW),
        (AS_CT, Reason.NO_STANDARD_VIEW),
        ({"PartialView": "YES"}, Reason.TILED),
        ({"ImageLaterality": "B"}, Reason.NO_STANDARD_VIEW),
        ({"Rows": None}, Reason.UNREADABLE),
    ],
)
def test_a_mammogram_without_a_usable_view_is_refused_with_its_reason(attributes, reason):
    images = [edit(image, **attributes) for image in phantom()]
    assert all(map(is_mammogram, images))
    refused = refusal(images)
    assert (refused.reason, len(refused.left_out)) == (reason, 4)


@pytest.mark.parametrize(
    "attributes",
    [
        {"BreastImplantPresent": "YES"},
        modified("399209000"),
        *({"SeriesDescription": label} for label in ("L CCID", "L CC Implant", "Screening with implants")),
        {MENU: "L IMPLANT,CC"},
    ],
)
def test_one_image_with_an_implant_refuses_the_study(attributes):
    images = phantom()
    edit(images[L_CC], **attributes)
    assert refusal(images).reason is Reason.IMPLANT


@pytest.mark.parametrize("words", ["no implant", "non-implant", "w/o implants", "without implants"])
def test_a_description_that_denies_an_implant_refuses_nothing(words):
    assert not select([edit(image, SeriesDescription=f"Screening {words}") for image in phantom()]).missing


def test_no_marked_tile_stands_for_its_view():
    images = phantom()
    selection = select([*images, another(images[L_CC], PartialView="YES")])
    assert [str(slot) for slot in selection.missing] == ["L CC"]
    assert ["tiles" in entry.reason for entry in selection.left_out] == [True, True]


def test_an_image_past_the_limit_is_refused_from_its_header():
    assert refusal(phantom(), Options(max_image_pixels=10_000)).reason is Reason.TOO_LARGE


@pytest.mark.parametrize(
    ("modality", "part"), [("CT", "CHEST"), ("CT", "BREAST"), ("MR", "BREAST"), ("DX", "")]
)
def test_other_images_are_not_mammograms(modality, part):
    header = edit(Dataset(), Modality=modality, BodyPartExamined=part, Rows=9, SeriesDescription="Tomography")
    assert not is_mammogram(header)


def test_choosing_views_loads_no_image_library():
    check = (
        "import sys, engine.mammography.views; assert not {'torch', 'scipy', 'skimage'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", check], check=True)
