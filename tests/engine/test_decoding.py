import base64
import os
import subprocess

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames

from engine import jpeg_process
from engine.decoding import decode
from engine.errors import Reason, Refusal
from engine.study import Instance
from tests.engine.encodings import CODECS, PROGRAMS, transcode

PIXELS = np.random.default_rng(0).integers(4096, size=(64, 48), dtype=np.uint16)
RAMP = (np.arange(48).reshape(8, 6) * 83).astype(np.uint16)
RAMP_BY_OPENJPH = base64.b64decode(
    "/0//UQApQAAAAAAGAAAACAAAAAAAAAAAAAAABgAAAAgAAAAAAAAAAAABDwEB/1AACAACAAAACv9SAAwAAgABAAUEBEAB/1wAEyCIkJCQ"
    "kJCQkJCQkJCQiIiI/2QAFwABT3BlbkpQSCBWZXIgMC4yNi4zLv+QAAoAAAAAAFkAAf+TwAAmx/UFB3QAAADAABNAABMAwP4CB3QAvvED"
    "h3QAwAATQAATgHP+AMt0AMAIjADDVADAACpgABUgpCQS6ZfhC3UA4osXwCEAjLYA/9k="
)
needs_dcmtk = pytest.mark.needs(*PROGRAMS)


def save(path, pixels=PIXELS, bits=12, syntax=None, **attributes):
    image = Dataset()
    image.SOPClassUID = uid.SecondaryCaptureImageStorage
    image.set_pixel_data(pixels, "MONOCHROME2", bits)
    image.update(attributes)
    if syntax:
        image.file_meta.TransferSyntaxUID = syntax
    image.save_as(path, enforce_file_format=True)
    return path


def spoil_frame(path, spoil):
    image = pydicom.dcmread(path)
    image.PixelData = encapsulate([spoil(next(generate_frames(image.PixelData, number_of_frames=1)))])
    image.save_as(path)


def assert_unreadable(instance):
    with pytest.raises(Refusal) as raised:
        decode(instance)
    assert raised.value.reason is Reason.UNREADABLE


@pytest.fixture
def path(tmp_path):
    return tmp_path / "image.dcm"


@needs_dcmtk
@pytest.mark.parametrize("codec", CODECS)
def test_every_lossless_syntax_gives_the_stored_values_in_native_order(path, codec):
    transcode(save(path), codec)
    np.testing.assert_array_equal(decode(Instance.read(path)), PIXELS, strict=True)


@pytest.mark.needs("dcmcjpeg", "dcmdjpeg")
@pytest.mark.parametrize("bits", [8, 12])
def test_jpeg_extended_decodes_as_dcmtk_does_and_half_of_it_is_refused(path, tmp_path, bits):
    save(path, PIXELS if bits == 12 else PIXELS.astype(np.uint8), bits)
    subprocess.run(["dcmcjpeg", "+ee", path, path], check=True)
    subprocess.run(["dcmdjpeg", path, plain := tmp_path / "plain.dcm"], check=True)
    assert Instance.read(path).header.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit
    np.testing.assert_array_equal(
        decode(Instance.read(path)), pydicom.dcmread(plain).pixel_array, strict=True
    )
    spoil_frame(path, lambda frame: frame[: len(frame) // 2] + b"\xff\xd9")
    assert_unreadable(Instance.read(path))


@pytest.mark.parametrize("syntax", [uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K])
def test_high_throughput_jpeg_2000_decodes(path, syntax):
    save(path, RAMP, 16, syntax, PixelData=encapsulate([RAMP_BY_OPENJPH]))
    np.testing.assert_array_equal(decode(Instance.read(path)), RAMP)


@given(
    arrays(st.sampled_from(["<u2", "<i2"]), array_shapes(min_dims=2, max_dims=3)),
    st.integers(9, 16),
    st.sampled_from([uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian]),
    st.booleans(),
)
def test_uncompressed_pixels_are_read_as_pydicom_reads_them(tmp_path_factory, pixels, bits, syntax, padded):
    trailer = {"DataSetTrailingPadding": bytes(20)} if padded else {}
    path = save(tmp_path_factory.getbasetemp() / "plain.dcm", pixels, 16, syntax, BitsStored=bits, **trailer)
    np.testing.assert_array_equal(decode(Instance.read(path)), pydicom.dcmread(path).pixel_array, strict=True)


@needs_dcmtk
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("lost_bytes", [14, 2000])
def test_a_truncated_file_is_refused(path, codec, lost_bytes):
    transcode(save(path), codec)
    instance = Instance.read(path)
    os.truncate(path, path.stat().st_size - lost_bytes)
    assert_unreadable(instance)


@needs_dcmtk
@pytest.mark.parametrize("codec", ["RLE", "JPEG lossless", "JPEG-LS", "JPEG 2000"])
@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
def test_half_a_frame_is_never_passed_off_as_an_image(path, codec, ending):
    transcode(save(path), codec)
    spoil_frame(path, lambda frame: frame[: len(frame) // 2] + ending)
    assert_unreadable(Instance.read(path))


@needs_dcmtk
def test_a_jpeg_that_aborts_its_codec_is_refused_and_the_next_one_decodes(tmp_path):
    sound, damaged = (save(tmp_path / name) for name in ("sound", "damaged"))
    for path in (sound, damaged):
        transcode(path, "JPEG lossless")
    spoil_frame(damaged, lambda frame: frame.replace(b"\xff\xc4", b"\x12\x34", 1))
    first_child = jpeg_process._child_of(os.getpid())
    assert_unreadable(Instance.read(damaged))
    assert first_child.poll() is not None
    np.testing.assert_array_equal(decode(Instance.read(sound)), PIXELS)


def test_an_object_without_pixels_is_refused(path):
    Instance.read(save(path)).header.save_as(path)
    assert_unreadable(Instance.read(path))


def test_a_file_that_has_vanished_is_an_outage_and_not_a_refusal(path):
    instance = Instance.read(save(path))
    path.unlink()
    with pytest.raises(FileNotFoundError):
        decode(instance)
