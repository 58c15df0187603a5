"""Makes summary.png, beside this file, from a phantom mammogram: `python docs/make_summary.py`."""

import tempfile
from datetime import datetime, time
from pathlib import Path

from PIL import ImageOps

from engine.options import Options
from engine.pipeline import Assessor
from engine.reports.edition import Edition
from engine.reports.summary.layout import render
from engine.reports.summary.page import compose
from engine.study import read_studies
from engine.terms import Population
from training.phantoms.identity import EXAM_DAY, write
from training.phantoms.mammography import mammogram

with tempfile.TemporaryDirectory() as folder:
    (study,) = read_studies(write(mammogram(5, density=0.3, spacing_mm=0.25), Path(folder)))
    findings = Assessor(options=Options(population=Population.WHITE)).examine(study)
page = render(compose(findings, Edition(seed="summary", created=datetime.combine(EXAM_DAY, time(9, 30)))))
trimmed = ImageOps.expand(page.crop(page.getbbox()), 32)
trimmed.quantize(96).save(Path(__file__).with_name("summary.png"), optimize=True)
