"""The segmenter, trained on the one shared exam that has a tumour outline, and run on all of them.

python benchmarks/mri_real_lesion.py FOLDER    (run it again to resume)
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.shared_data import DATA, real_mris
from engine.bundle import Bundle
from engine.mri.measure import measure_mri
from engine.mri.networks.card import InputKind, Stage
from engine.mri.networks.model import MriModel
from engine.mri.scores import UNET_METHOD
from engine.options import Options
from engine.study import read_studies
from engine.terms import Side
from training.mri.outlines import read_outline
from training.mri.recipe import Recipe, SegmenterRecipe
from training.mri.segmenter import dice
from training.mri.selection import Source
from training.mri.train import train

TRAINED_ON = "ispy1-1002"
RECIPE = Recipe(
    name="One real lesion",
    segmenter=SegmenterRecipe(width=8, epochs=12, batches_per_epoch=24, batch_size=6, learning_rate=0.005),
)


def report(name: str, lesion: dict, bundle: Bundle, outline: Path) -> None:
    (study,) = read_studies([real_mris() / name])
    mri, side = measure_mri(study, Options()), Side.LEFT if lesion["side"] == "L" else Side.RIGHT
    # A node would not score an exam of another kind. Here the card is overruled, to see what happens.
    kind = InputKind.of(mri, side).model_dump(mode="json")
    card = bundle.card.model_copy(update={"geometry": bundle.card.geometry | {"kinds": [kind]}})
    scores = MriModel(Bundle(bundle.folder, card), Options()).score(mri, study.patient).breasts
    scored, grid = scores[side], mri.breasts[side].dynamic.grid

    def in_box(points: np.ndarray) -> np.ndarray:
        return ((points >= lesion["box_min_lps_mm"]) & (points <= lesion["box_max_lps_mm"])).all(axis=-1)

    found = [region for region in scored.regions if region.method == UNET_METHOD]
    marked = in_box(grid.to_lps_mm(np.argwhere(scored.bands >= 2)))
    squares = in_box(np.array([region.centre_lps_mm for region in scored.top_regions]))
    voxel_ml = grid.spacing_mm.prod() / 1000
    print(f"{name} ({'a' if kind in bundle.card.geometry['kinds'] else 'not a'} kind of exam on the card)")
    print(f"  top squares centred in the lesion's box: {squares.sum()} of {len(squares)}")
    print(
        f"  marked: {marked.sum() * voxel_ml:.1f} ml in the box, {(~marked).sum() * voxel_ml:.1f} ml outside"
    )
    if found:
        away_mm = np.linalg.norm(np.subtract(found[0].centre_lps_mm, lesion["centre_lps_mm"]))
        print(
            f"  first of {len(found)} findings: {found[0].volume_ml:.1f} ml, {away_mm:.0f} mm from the lesion"
        )
    if side.other in scores:
        print(f"  marked in the other breast: {(scores[side.other].bands >= 2).sum() * voxel_ml:.1f} ml")
    if name == TRAINED_ON:
        overlap = dice(scored.bands >= 2, read_outline(outline, grid))
        print(f"  Dice with its own training outline: {overlap:.2f}")


def main(folder: Path) -> None:
    truths = {
        study["archive"].removesuffix(".tar.xz"): study
        for path in sorted(DATA.glob("mri/*/truth.json"))
        for study in json.loads(path.read_text())["studies"]
    }
    images, truth = real_mris() / TRAINED_ON, truths[TRAINED_ON]
    (outline,) = images.glob("**/32100*/*.dcm")
    row = {"patient_id": truth["patient_id"], "study_uid": truth["study_uid"], "side": truth["laterality"]}
    row |= {
        "exam_date": "2000-01-01",
        "birads": 6,
        "biopsy_result": "",
        "biopsy_date": "",
        "outline": outline,
    }
    folder.mkdir(parents=True, exist_ok=True)
    pd.DataFrame([row]).to_csv(folder / "cohort.csv", index=False)
    source = Source(folder / "cohort.csv", images)
    bundle = train(source, RECIPE, folder / "bundle", folder / "work", stages=[Stage.SEGMENTER])
    for name, each in truths.items():
        report(name, each["lesion"], bundle, outline)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
