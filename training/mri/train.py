"""From a cohort to a bundle: the three stages, together or one by one."""

import hashlib
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from engine.bundle import CARD_FILE, Bundle, Card, Kind, Standing
from engine.devices import choose_device
from engine.errors import InputError
from engine.mri.networks.card import Geometry, Stage
from training.checkpoints import claim_folder
from training.membership import summarize_cohort
from training.mri.recipe import Recipe
from training.mri.selection import EXAMS_FOLDER, Source, select_breasts
from training.mri.splits import Part
from training.mri.stages import Stages

_SHAPE_A_FIT = [
    "woman",
    "part",
    "diagnosis",
    "risk",
    "age",
    "relatives_with_cancer",
    "hispanic",
    "race",
    "weight",
]


def train(
    source: Source,
    recipe: Recipe,
    out: Path,
    work: Path,
    *,
    stages: Collection[Stage] = tuple(Stage),
    device: str = "auto",
) -> Bundle:
    """Run these stages, or go on with them, and bundle every stage that `work` has finished."""
    chosen_device = choose_device(device)
    if work.resolve().is_relative_to(out.resolve()):
        raise InputError("The work folder holds patients' images, so it cannot lie within the bundle.")
    if (out / CARD_FILE).exists() and not (work / EXAMS_FOLDER).is_dir():
        raise InputError(f"{out} already holds a bundle of another run. Name another folder.")
    work.mkdir(mode=0o700, parents=True, exist_ok=True)
    trainer = Stages(select_breasts(source, recipe, work), recipe, work, chosen_device)
    last = [stage for stage in Stage if stage in stages or trainer.result(stage).notes()][-1]
    for stage in last.so_far:
        if stage not in stages and not trainer.result(stage).notes():
            raise InputError(f"The {last} stage needs the {stage} stage to have finished in {work}.")
        trainer.check(stage)

    inputs: dict[str, Any] = {"cohort": _digest(trainer.breasts)}
    inputs |= recipe.model_dump(include={"seed", "grid", "split"})
    for stage in last.so_far:
        claim_folder(work / stage, inputs | {stage: getattr(recipe, stage).model_dump()})
        if not trainer.result(stage).notes():
            trainer.run(stage)
        inputs[f"{stage} weights"] = hashlib.sha256(trainer.result(stage).path.read_bytes()).hexdigest()
    return _bundle(out, trainer, last)


def _digest(breasts: pd.DataFrame) -> str:
    names = [cached.name for cached in breasts["cached"]]
    return hashlib.sha256(breasts[_SHAPE_A_FIT].assign(name=names).to_csv(index=False).encode()).hexdigest()


def _bundle(out: Path, trainer: Stages, last: Stage) -> Bundle:
    breasts, recipe = trainer.breasts, trainer.recipe
    notes = {stage: trainer.result(stage).notes() or {} for stage in last.so_far}
    geometry = Geometry(
        **recipe.grid.model_dump(),
        segmenter_width=recipe.segmenter.width,
        classifier_width=recipe.diagnostic.width,
        kinds=tuple(sorted(trainer.kinds(last), key=str)),
    )
    seen = breasts if last is Stage.RISK else breasts[breasts["part"] != Part.RISK]
    with_cancer = (seen["diagnosis"] == 1) | (seen["risk"] == 1) | seen["outline"].notna()
    card = Card(
        kind=Kind.MRI,
        name=recipe.name,
        geometry=geometry.model_dump(mode="json"),
        statistics={stage: each["statistics"] for stage, each in notes.items()},
        recipe=recipe.model_dump(exclude={stage.value for stage in Stage if stage not in notes}),
        thresholds=notes[last]["thresholds"],
        cohort=summarize_cohort(
            seen["patient_id"],
            aliases=[name for study in seen["study"] for name in (study.patient_id, study.uid)],
            cancers=seen.loc[with_cancer, "woman"].nunique(),
            phantom=any(cached.phantom for cached in seen["cached"]),
        ),
        standing=Standing.TRAINED,
    )
    # A validation holds only for the weights that it tested, and the card sees to that.
    attempts = Bundle.open(out).card.evaluations if (out / CARD_FILE).exists() else ()
    weights = {name: each.state_dict() for stage in notes for name, each in trainer.networks(stage).items()}
    return Bundle.create(out, card.model_copy(update={"evaluations": attempts}), weights)
