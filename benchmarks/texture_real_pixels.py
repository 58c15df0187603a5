"""Does the trainer learn from real pixels? texture_real_pixels.py [FOLDER]

The shared graded mammograms go in as two cohorts in which dense breasts (C, D) stand for cancers. The bundle
then scores held-out women as the node would. It downloads the ImageNet weights.
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
import pydicom
from pydicom.uid import generate_uid

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.density_samples import Woman, graded
from engine.bundle import CARD_FILE, Bundle
from engine.errors import NotScored, Refusal
from engine.mammography.measure import measure_mammogram
from engine.mammography.texture.card import Geometry
from engine.mammography.texture.model import TextureModel
from engine.options import Options
from engine.study import read_studies
from training.evaluation.auc import delong
from training.progress import track
from training.texture.intake import Source
from training.texture.recipe import Curation, Fitting, Recipe
from training.texture.run import Run

RECIPE = Recipe(
    name="Dense or not",
    geometry=Geometry(rows=160, columns=96, spacing_mm=1.8),
    curation=Curation(controls_per_cancer=2, reference_epochs=0),
    fitting=Fitting(epochs=10, learning_rate=1.5e-4, dropout=(0, 0)),
)
COLLECTIONS = {"rsna": "rsna-2022-jpg640", "cdd": "cdd-cesm"}
FIELD_MM = 290  # the pictures have no spacing, and show about a detector's height
DENSE = ("C", "D")


def women_of(prefix: str, held_out: bool) -> list[Woman]:
    """The density benchmark's split the other way round, so that its larger part is trained on."""
    return [woman for woman in graded(COLLECTIONS[prefix], prefix, not held_out) if woman.grade]


def write_study(woman: Woman, prefix: str, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for instance in woman.study(folder).instances:
        image = pydicom.dcmread(instance.path)
        image.Modality, image.Manufacturer = "MG", prefix
        image.PatientID = image.AccessionNumber = woman.name
        image.StudyInstanceUID = generate_uid(entropy_srcs=[woman.name])
        image.ImagerPixelSpacing = [round(FIELD_MM / image.Rows, 3)] * 2
        image.save_as(instance.path)


def write_cohort(prefix: str, folder: Path) -> Source:
    source, rows = Source(folder / "cohort.csv", folder), []
    if source.table.exists():
        return source
    for number, woman in enumerate(track(women_of(prefix, held_out=False), f"Writing {prefix}")):
        write_study(woman, prefix, folder / woman.name)
        row = {"patient_id": woman.name, "accession_number": woman.name, "age": 55}
        row |= {"exam_date": "2015-01-01", "follow_up_end": "2020-01-01"}
        if woman.grade in DENSE:
            imaged = woman.pictures[number % len(woman.pictures)].side
            row |= {"diagnosis_date": "2018-01-01", "diagnosis_side": "L" if imaged == "R" else "R"}
        rows.append(row)
    pd.DataFrame(rows).to_csv(source.table, index=False)
    return source


def held_out_scores(model: TextureModel, prefix: str, folder: Path) -> pd.DataFrame:
    """Whether each woman is `dense`, and her `score` if the node would give her one."""
    rows = []
    for woman in track(women_of(prefix, held_out=True), f"Scoring {prefix}"):
        write_study(woman, prefix, folder / woman.name)
        (study,) = read_studies([folder / woman.name])
        try:
            score = model.score(measure_mammogram(study, Options()), study.patient, None).score
        except (NotScored, Refusal):
            score = None
        rows.append({"dense": woman.grade in DENSE, "score": score})
    return pd.DataFrame(rows)


def table_row(name: str, women: pd.DataFrame) -> str:
    scored = women.dropna()
    auc = delong(scored["score"], scored["dense"])
    interval = "{:.3f} ({:.2f}, {:.2f})".format(auc.value, *auc.interval)
    return f"| {name} | {auc.cases} | {auc.controls} | {len(women) - len(scored)} | {interval} |"


def main(folder: Path) -> None:
    out = folder / "bundle"
    if not (out / CARD_FILE).exists():
        sources = [write_cohort(prefix, folder / prefix) for prefix in COLLECTIONS]
        Run(sources, RECIPE, folder / "work").train(out)
    model = TextureModel(Bundle.open(out), Options())
    women = {
        name: held_out_scores(model, prefix, folder / "held_out") for prefix, name in COLLECTIONS.items()
    }
    women["both"] = pd.concat(women.values())
    print("| held-out women | dense | not dense | not scored | AUC (95% CI) |", "|---" * 5 + "|", sep="\n")
    print(*map(table_row, women, women.values()), sep="\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch))
