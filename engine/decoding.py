"""Stored pixel values out of a DICOM object, in any transfer syntax."""

import os
import struct
from typing import BinaryIO

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.encaps import generate_frames
from pydicom.pixels import pixel_array

from engine.errors import Reason, Refusal
from engine.jpeg_process import decode_apart
from engine.study import Instance

UNDECODABLE = "An image is damaged or cannot be decoded. Send the study again, uncompressed."

_PIXEL_DATA_TAG = b"\xe0\x7f\x10\x00"
_TAG_BYTES = {uid.ImplicitVRLittleEndian: 8, uid.ExplicitVRLittleEndian: 12}  # with the VR and the length
_END_OF_IMAGE = b"\xff\xd9"  # in JPEG-LS and JPEG 2000 alike
# Named, because pydicom would try GDCM first, which aborts on damaged data.
_PLUGINS = {
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "pyjpegls"),
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "pylibjpeg"),
}


def decode(instance: Instance) -> np.ndarray:
    """Stored values, (rows, columns) or (frames, rows, columns). The caller has checked the size."""
    with instance.path.open("rb") as file:
        try:
            pixels = _read_plain(file, instance.header)
            if pixels is None:
                pixels = _decode(instance)
        except MemoryError:
            raise
        except Exception as error:  # each codec has its own errors
            if isinstance(error, OSError) and error.errno:  # the disk's fault, not the image's
                raise
            raise Refusal(Reason.UNREADABLE, UNDECODABLE) from error
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def _read_plain(file: BinaryIO, header: Dataset) -> np.ndarray | None:
    """The usual file ends with its uncompressed 16-bit pixels, and they can be read without parsing it."""
    tag_bytes = _TAG_BYTES.get(header.file_meta.TransferSyntaxUID)
    if not tag_bytes or header.BitsAllocated != 16 or header.SamplesPerPixel != 1:
        return None
    frames = int(header.get("NumberOfFrames") or 1)
    length = 2 * frames * header.Rows * header.Columns
    start = os.fstat(file.fileno()).st_size - length - tag_bytes
    file.seek(max(0, start))
    tag = file.read(tag_bytes)
    if start < 0 or not length or tag[:4] != _PIXEL_DATA_TAG or tag[-4:] != struct.pack("<I", length):
        return None
    pixels = np.fromfile(file, "<i2" if header.PixelRepresentation else "<u2", length // 2)
    if unused := 16 - header.BitsStored:  # they may hold anything
        pixels <<= unused
        pixels >>= unused
    return pixels.reshape((frames, header.Rows, header.Columns)[frames == 1 :])


def _decode(instance: Instance) -> np.ndarray:
    syntax = instance.header.file_meta.TransferSyntaxUID
    if syntax in uid.JPEGTransferSyntaxes:
        return decode_apart(instance.path)
    dataset = pydicom.dcmread(instance.path)
    if syntax in _PLUGINS:
        frames = int(dataset.get("NumberOfFrames") or 1)
        for frame in generate_frames(dataset.PixelData, number_of_frames=frames):
            if _END_OF_IMAGE not in frame.rstrip(b"\0")[-10:]:  # codecs would make up the rest
                raise ValueError("A frame is cut short.")
    return pixel_array(dataset, decoding_plugin=_PLUGINS.get(syntax, ""))
