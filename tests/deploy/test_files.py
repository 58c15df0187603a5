import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from node.settings import load_settings

DEPLOY = Path(__file__).parents[2] / "deploy"
PASSWORDS = dict.fromkeys(("REDIS_PASSWORD", "CONSOLE_PASSWORD", "ORTHANC_PASSWORD"), "secret")


@pytest.mark.needs("docker-compose")
def test_the_compose_file_is_valid_and_demands_its_passwords():
    command = ["docker-compose", "--file", DEPLOY / "docker/compose.yaml", "--profile", "gpu", "config"]
    assert "nvidia" in subprocess.check_output(command, env=os.environ | PASSWORDS, text=True)
    assert subprocess.run(command, capture_output=True).returncode != 0


def test_the_containers_settings_load_and_fit_orthancs():
    settings = load_settings(DEPLOY / "docker/site.toml", console={"password": "secret"})
    orthanc = json.loads((DEPLOY / "docker/orthanc.json").read_text())
    assert orthanc["DicomModalities"]["breastrisk"] == [settings.ae_title, "node", settings.port]
    assert orthanc["DicomAet"] == settings.peers[0].ae_title


def test_the_units_and_the_commands_take_every_setting_from_one_file():
    settings = load_settings(DEPLOY / "systemd/site.toml")
    assert settings.broker
    for name in ("breastrisk.service", "breastrisk-worker@.service"):
        unit = (DEPLOY / "systemd" / name).read_text()
        assert f"StateDirectory={settings.data.relative_to('/var/lib')}\n" in unit
        assert "Environment" not in unit


@pytest.mark.needs("systemd-analyze")
def test_the_units_are_valid(tmp_path):
    program = shutil.which("breastrisk", path=Path(sys.executable).parent) or sys.executable
    for unit in (DEPLOY / "systemd").glob("*.service"):
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/breastrisk/bin/breastrisk", program))
    units = [tmp_path / "breastrisk.service", tmp_path / "breastrisk-worker@cuda.service"]
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "breastrisk" in line]) == (0, [])
