"""Phantom exams on disk and as the texture model takes them."""

import subprocess

from engine.mammography.reading import read_views
from engine.options import Options
from engine.study import read_studies
from training.phantoms.identity import write

CPU = Options(device="cpu")


def study_of(datasets, folder):
    return read_studies(write(datasets, folder))[0]


def views_of(datasets, folder):
    return read_views(study_of(datasets, folder), CPU).views


def dicom_errors(path):
    verdict = subprocess.run(["dciodvfy", path], capture_output=True, text=True)
    assert "MammographyImageFor" in verdict.stderr
    return [line for line in verdict.stderr.splitlines() if line.startswith("Error")]
