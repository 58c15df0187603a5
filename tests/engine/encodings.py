"""One image saved in each transfer syntax, by DCMTK where pydicom has no encoder."""

import subprocess

import pydicom
from pydicom import uid

DCMTK = {
    "implicit": ("dcmconv", "+ti"),
    "big-endian": ("dcmconv", "+tb"),
    "deflated": ("dcmconv", "+td"),
    "RLE": ("dcmcrle",),
    "JPEG lossless": ("dcmcjpeg", "+e1"),
    "JPEG lossless, another predictor": ("dcmcjpeg", "+el"),
    "JPEG-LS": ("dcmcjpls",),
}
CODECS = (*DCMTK, "JPEG 2000")
PROGRAMS = sorted({command[0] for command in DCMTK.values()})


def transcode(path, codec):
    if codec in DCMTK:
        subprocess.run([*DCMTK[codec], path, path], check=True)
    else:
        image = pydicom.dcmread(path)
        image.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
        image.save_as(path)
