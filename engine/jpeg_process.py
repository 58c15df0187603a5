"""JPEG decoding in a process of its own.

Given damaged data, GDCM may abort, or fill in the rest of the image and complain only on its standard error.
Run as a script, this file is that process. It ends when its parent does.
"""

import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from functools import cache
from pathlib import Path

import numpy as np
import pydicom
from pydicom import uid

_LIMIT_S = 300
_DAMAGE = re.compile(rb"Corrupt JPEG data: (?!\d extraneous)|Premature end")  # a few spare bytes are padding
_turn = threading.Lock()


def decode_apart(path: Path) -> np.ndarray:
    """The file's stored values. Raises ValueError when they are damaged."""
    with _turn:
        if _child_of(os.getpid()).poll() is not None:
            _child_of.cache_clear()
        child = _child_of(os.getpid())
        assert child.stdin
        assert child.stdout
        try:
            pickle.dump(path.absolute(), child.stdin)
            child.stdin.flush()
            pixels = pickle.load(child.stdout)
        except BaseException:  # its answer, if one still came, would be taken for the next image
            child.kill()
            child.wait()
            raise
    if pixels is None:
        raise ValueError("The JPEG data is damaged.")
    return pixels


@cache
def _child_of(parent: int) -> subprocess.Popen[bytes]:
    """One for each process, so that a fork never shares its parent's."""
    pipe = subprocess.PIPE
    return subprocess.Popen([sys.executable, "-P", __file__], stdin=pipe, stdout=pipe)


def _decode(path: Path) -> np.ndarray:
    dataset = pydicom.dcmread(path)
    # pydicom withholds 12-bit JPEG Extended from GDCM, which goes by the stream's own header and reads it.
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGExtended12Bit:
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset.pixel_array


def _serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with (
        os.fdopen(os.dup(0), "rb") as requests,
        os.fdopen(os.dup(1), "wb") as answers,
        tempfile.TemporaryFile(buffering=0) as complaints,
    ):
        for stream in (1, 2):
            os.dup2(complaints.fileno(), stream)
        while requests.peek(1):
            path = pickle.load(requests)
            complaints.truncate(complaints.seek(0))
            signal.alarm(_LIMIT_S)
            try:
                pixels = _decode(path)
            except Exception:  # each codec has its own errors
                pixels = None
            signal.alarm(0)
            complaints.seek(0)
            pickle.dump(None if _DAMAGE.search(complaints.read()) else pixels, answers)
            answers.flush()


if __name__ == "__main__":
    _serve()
