"""How quickly `--help` starts, and how `assess` copes with a folder of many studies."""

import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from benchmarks.memory import cost_of
from benchmarks.timing import Row, alternate, tenfold_row
from engine.pools import usable_cores
from tests.system.programs import breastrisk
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

STUDIES = 10


def start_row(*arguments: object) -> Row:
    commands = {"ours": breastrisk(*arguments), "pydicom": [sys.executable, "-c", "import pydicom"]}
    seconds = alternate(
        {
            name: lambda command=command: subprocess.run(command, check=True, capture_output=True)
            for name, command in commands.items()
        },
        rounds=9,
    )
    return Row(
        work=f"`{arguments[0]}`",
        baseline="starting Python and importing pydicom",
        ours_s=seconds["ours"],
        baseline_s=seconds["pydicom"],
        target=0.5,
    )


def _assess(folders: list[Path], out: Path) -> float:
    cost = cost_of(breastrisk("assess", *folders, "--json", "--out", out))
    answers = cost.output.count(b'"status": "assessed"')
    if answers != len(folders):
        raise SystemExit(f"Only {answers} of {len(folders)} studies were assessed.")
    busy = cost.cpu_s / cost.wall_s / usable_cores()
    print(f"{answers} studies: cores {busy:.0%} busy, at most {cost.peak_mb:.0f} MB a process")
    return cost.wall_s


def _folder_row() -> Row:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        folders = [root / str(seed) for seed in range(10 * STUDIES)]
        for seed, folder in enumerate(folders):
            write(mammogram(seed, spacing_mm=0.4), folder)
        few_s, many_s = _assess(folders[:STUDIES], root / "few"), _assess(folders, root / "many")
    return tenfold_row(f"`assess --out` on {len(folders)} phantom mammograms", STUDIES, few_s, many_s)


def rows() -> list[Row]:
    return [start_row("--help"), _folder_row()]


if __name__ == "__main__":
    print(*rows(), sep="\n")
