"""`breastrisk demo`"""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from engine.errors import InputError
from node.commands.display import print_assessment

_SEED = 7  # of the phantom woman who is sent; no bundle was trained on her


def demo(
    out: Annotated[Path | None, typer.Option(help="Keep the bundles, phantoms and results here.")] = None,
) -> None:
    """Train two small models on phantoms, then send phantoms through a whole node into a stand-in PACS."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = (out or Path(scratch)).absolute()
        _heading("1/3  Training the texture ensemble on phantom mammograms")
        texture = _train_texture(_vacant(folder / "models" / "texture"))
        _heading("2/3  Training the MRI networks on phantom exams")
        mri = _train_mri(_vacant(folder / "models" / "mri"))
        _heading("3/3  Sending a phantom mammogram and a phantom MRI through a node")
        _rehearse([texture, mri], folder)
    print("\nThese are phantoms and models trained on phantoms: nothing here is a clinical result.")
    print(
        f"The bundles, phantoms and results are in {out}." if out else "To keep the results, add --out DIR."
    )
    _heading("To try a study of your own, start a node and send it there:")
    print("  breastrisk serve --send-to PACS@HOST:PORT --quiet-seconds 5")
    print("  storescu -aec BREASTRISK -R +sd +r 127.0.0.1 11112 YOUR_STUDY_FOLDER")


def _heading(text: str) -> None:
    typer.secho(f"\n{text}", bold=True)


def _vacant(folder: Path) -> Path:
    from engine.bundle import CARD_FILE, Bundle

    if (folder / CARD_FILE).exists() and not Bundle.open(folder).card.cohort.phantom:
        raise InputError(f"{folder} holds a bundle trained on real women. Give the demo another --out.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _train_texture(folder: Path) -> Path:
    from training.texture.demo import train_demo_bundle

    test = train_demo_bundle(folder).card.evaluations[-1]
    print(f"AUC {test.auc:.2f} on {test.women} phantom women that it has not seen.")
    return folder


def _train_mri(folder: Path) -> Path:
    from training.mri.demo import train_demo_bundle

    return train_demo_bundle(folder).folder


def _rehearse(models: list[Path], folder: Path) -> None:
    from dataclasses import replace

    from node.rehearsal import rehearsal
    from training.phantoms import identity, mammography, mri
    from training.progress import console

    with rehearsal(models, folder / "pacs") as send:
        for name, make in (("mammogram", mammography.mammogram), ("MRI", mri.exam)):
            with console.status(f"Assessing the {name}"):
                assessment = send(identity.write(make(_SEED), folder / "phantoms" / name.lower()))
            print_assessment(replace(assessment, results=()), f"Phantom {name}")
            print(
                f"The PACS received: {', '.join(dict.fromkeys(file.kind for file in assessment.results))}.\n"
            )
