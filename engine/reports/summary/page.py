"""The whole page, and the Secondary Capture object that carries it."""

from PIL import Image
from pydicom.uid import SecondaryCaptureImageStorage

from engine.findings import Findings
from engine.mammography.reading import USUAL_SPACING_NOTE
from engine.reports import wording
from engine.reports.colours import BLACK, FAINT, WHITE
from engine.reports.edition import Edition
from engine.reports.imprint import Imprint, Result, Slot
from engine.reports.options import ResultKind
from engine.reports.summary import mammogram, mri
from engine.reports.summary.layout import (
    BODY,
    HEADING,
    NOTE,
    WIDTH,
    Block,
    Style,
    column,
    overlay,
    paragraph,
    picture,
    render,
)
from engine.reports.summary.lettering import drawable, person_name
from engine.terms import RESEARCH_MARK
from engine.version import NAME, VERSION

_LONGEST_REMARK = 700  # characters; the report has them in full


def summary(imprint: Imprint) -> Result:
    image = render(compose(imprint.findings, imprint.edition))
    return imprint.new(
        SecondaryCaptureImageStorage,
        Slot(ResultKind.SUMMARY, 1, "Summary"),
        imprint.dated("Content"),
        Modality="OT",
        ConversionType="SYN",
        ImageType=["DERIVED", "SECONDARY"],
        BurnedInAnnotation="YES",
        ImageLaterality=_laterality(imprint.findings),
        PatientOrientation="",
        Rows=image.height,
        Columns=image.width,
        SamplesPerPixel=3,
        PhotometricInterpretation="RGB",
        PlanarConfiguration=0,
        PixelRepresentation=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelData=image.tobytes(),
    )


def compose(findings: Findings, edition: Edition) -> Block:
    if findings.mammogram:
        title, body = "Mammogram: density and risk", mammogram.body(findings, findings.mammogram)
    else:
        assert findings.mri
        title, body = "Breast MRI: regions of concern", mri.body(findings, findings.mri)
    if edition.replaces:
        title += f" ({wording.replacing(edition)})"
    rule = picture(Image.new("RGB", (WIDTH, 2), FAINT))
    header = column(paragraph(title, HEADING, WIDTH), paragraph(_patient(findings), BODY, WIDTH), gap=2)
    banner = _banner(RESEARCH_MARK) if findings.research else Block()
    return column(banner, header, rule, body, rule, _footer(findings, edition), gap=16)


def _laterality(findings: Findings) -> str:
    sides = [*(findings.mammogram.breast_density_pct if findings.mammogram else ())]
    sides += findings.mri.breasts if findings.mri else ()
    return sides[0].letter if len(sides) == 1 else "B"


def _patient(findings: Findings) -> str:
    study, patient = findings.study, findings.study.patient
    facts = {
        "{}": person_name(patient.name),
        "ID {}": patient.id,
        "born {}": patient.birth_date,
        "age {}": patient.age_years,
        "exam of {}": study.date,
        "accession {}": study.accession_number,
    }
    return " · ".join(form.format(fact) for form, fact in facts.items() if fact and drawable(str(fact)))


def _banner(text: str) -> Block:
    words = paragraph(text, Style(HEADING.size, BLACK, bold=True), WIDTH - 16)
    return overlay([(0, 0, picture(Image.new("RGB", (WIDTH, words.height + 12), WHITE))), (16, 8, words)])


def _footer(findings: Findings, edition: Edition) -> Block:
    remarks = {
        "Note": " ".join(note for note in wording.notes(findings) if note != USUAL_SPACING_NOTE),
        "Used": f"{wording.used(findings)}.",
        "Left out": f"{'; '.join(wording.left_out(findings)) or 'nothing'}.",
    }
    lines = [
        paragraph(f"{title}: {_shortened(text)}", BODY if title == "Note" else NOTE, WIDTH)
        for title, text in remarks.items()
        if text
    ]
    maker = " ".join([*wording.cautions(findings), f"{NAME} {VERSION}, {edition.created:%Y-%m-%d %H:%M}."])
    return column(*lines, paragraph(maker, NOTE, WIDTH), gap=4)


def _shortened(text: str) -> str:
    if len(text) <= _LONGEST_REMARK:
        return text
    return f"{text[:_LONGEST_REMARK].rpartition(' ')[0]} … The report has the rest."
