import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGES = ("engine", "node", "training")


def files_in(folder):
    return {path.relative_to(folder) for name in PACKAGES for path in (folder / name).rglob("*.*")}


def test_an_installed_copy_has_every_file_of_the_packages(tmp_path):
    source, built = tmp_path / "source", tmp_path / "built"
    for name in PACKAGES:
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__", ".*"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    build = [sys.executable, "-Bc", "import setuptools; setuptools.setup()", "build_py", "--build-lib", built]
    subprocess.run(build, cwd=source, check=True, capture_output=True)
    assert Path("engine/risk/tables/gail_rates.csv") in files_in(source)
    assert files_in(built) == files_in(source)
