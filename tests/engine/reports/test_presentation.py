import subprocess

import numpy as np
import pytest
from pydicom import Dataset
from pydicom.uid import ImplicitVRLittleEndian

from engine.reports.options import ReportOptions, ResultKind
from engine.terms import Side
from tests.engine.reports import samples
from tests.engine.reports.samples import dice
from training.phantoms import mammography


def drawn(annotation, shape):
    """Outlines within outlines are holes."""
    lines = annotation.GraphicObjectSequence
    return np.logical_xor.reduce([samples.filled(line.GraphicData, shape) for line in lines])


@pytest.mark.needs("dcmpschk")
@pytest.mark.parametrize("findings", [samples.mammogram, samples.breast_mri])
def test_dcmtk_accepts_each_state(findings):
    states = samples.files(findings(), ReportOptions(kinds={ResultKind.PRESENTATION}))
    verdict = subprocess.run(["dcmpschk", *(state.path for state in states)], capture_output=True, text=True)
    assert verdict.stderr.count("Test passed") == len(states) >= 2


def test_a_views_state_outlines_its_dense_tissue():
    findings = samples.mammogram()
    states = samples.objects(findings, ResultKind.PRESENTATION)
    assert len({state.SeriesInstanceUID for state in states}) == 2
    for density, state in zip(findings.mammogram.views, states, strict=True):
        (annotation,) = state.GraphicAnnotationSequence
        truth = density.view.placement.mask_to_stored(density.dense)
        assert annotation.ReferencedImageSequence[0].ReferencedSOPInstanceUID == density.view.instance.uid
        assert state.Laterality == density.view.side.letter
        assert dice(drawn(annotation, truth.shape), truth) > 0.85


def test_a_breasts_state_outlines_its_region_on_every_slice():
    findings = samples.breast_mri()
    breast = findings.mri.breasts[Side.LEFT]
    state = next(s for s in samples.objects(findings, ResultKind.PRESENTATION) if s.Laterality == "L")
    slices = {frame.instance.uid: index for index, frame in enumerate(breast.dynamic.frames)}
    ours, truth = np.zeros((2, *breast.mask.shape), bool)
    truth[breast.regions[0].box] = breast.regions[0].mask
    for annotation in state.GraphicAnnotationSequence:
        if annotation.TextObjectSequence[0].UnformattedTextValue == "L1":
            index = slices[annotation.ReferencedImageSequence[0].ReferencedSOPInstanceUID]
            ours[index] = drawn(annotation, truth.shape[1:])
    assert np.array_equal(ours, truth)


def test_a_state_keeps_the_images_window_and_inversion():
    view = mammography.mammogram(3)[0]
    top = 2**view.BitsStored - 1
    view.PixelData = (top - view.pixel_array).tobytes()
    view.PhotometricInterpretation, view.WindowCenter, view.WindowWidth = (
        "MONOCHROME1",
        [top / 2, 9],
        [top, 9],
    )
    (state,) = samples.objects(samples.examine([view]), ResultKind.PRESENTATION)
    (window,) = state.SoftcopyVOILUTSequence
    assert (state.PresentationLUTShape, window.WindowCenter, window.WindowWidth) == ("INVERSE", top / 2, top)


def test_a_state_keeps_the_images_lookup_table():
    view, table = mammography.mammogram(3)[0], Dataset()
    levels = np.arange(2**view.BitsStored, dtype="<u2")
    table.add_new("LUTDescriptor", "US", [len(levels), 0, 16])
    table.add_new("LUTData", "OW", (levels * (2**16 // len(levels))).tobytes())
    view.VOILUTSequence, view.file_meta.TransferSyntaxUID = [table], ImplicitVRLittleEndian
    del view.WindowCenter, view.WindowWidth
    (state,) = samples.objects(samples.examine([view]), ResultKind.PRESENTATION)
    assert state.SoftcopyVOILUTSequence[0].VOILUTSequence[0] == table
