import re
from pathlib import Path

import pytest
from pydantic import BaseModel

from engine.errors import InputError
from node.peers import Address
from node.settings import Settings, load_settings

SITE_FILE = Path(__file__).parents[2] / "config" / "site.toml"
GUIDE = Path(__file__).parents[2] / "docs" / "administration.md"


@pytest.fixture
def load(tmp_path):
    def load(text, **flags):
        (tmp_path / "site.toml").write_text(text, encoding="utf-8")
        return load_settings(tmp_path / "site.toml", **flags)

    return load


def test_the_site_file_holds_the_defaults():
    assert load_settings(SITE_FILE).model_dump() == Settings().model_dump()


def test_the_site_files_examples_load_and_cover_every_section(load):
    settings = load(re.sub(r"^#> ", "", SITE_FILE.read_text(), flags=re.MULTILINE))
    assert set(Settings.model_fields) - settings.model_fields_set == {"quiet_seconds"}
    sections = [
        value for _, value in settings if isinstance(value, BaseModel) and value is not settings.archive
    ]
    for section in (*sections, settings.assessment.reports):
        assert section.model_fields_set == set(type(section).model_fields)


def test_the_guides_examples_load(load):
    examples = re.findall(r"```toml\n(.*?)```", GUIDE.read_text(), re.DOTALL)
    assert len(load("\n".join(examples)).destinations) == 2


def test_flags_come_before_variables_and_variables_before_the_file(load, monkeypatch):
    monkeypatch.setenv("BREASTRISK_PORT", "2")
    monkeypatch.setenv("BREASTRISK_LIMITS__ASSOCIATIONS", "5")
    text = 'port = 1\nae_title = "FILE"\n[limits]\nassociations = 4\nstall_s = 7'
    settings = load(text, port=None)
    assert (settings.port, settings.ae_title) == (2, "FILE")
    assert (settings.limits.associations, settings.limits.stall_s) == (5, 7)
    assert load(text, port=3).port == 3


def test_paths_in_the_file_are_relative_to_it(load, tmp_path):
    settings = load('\ufeffdata = "here"\nmodels = ["a", "/b"]')
    assert (settings.data, settings.models) == (tmp_path / "here", (tmp_path / "a", Path("/b")))


def test_a_log_level_may_be_in_capitals(load):
    assert load('log_level = "DEBUG"').log_level == "debug"


def test_quiet_seconds_sets_every_period(load):
    assert set(dict(load("[quiet]\nmri_s = 9", quiet_seconds=2).quiet_periods).values()) == {2}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prot = 104", "no setting `prot`"),
        ("[assessment]\nreserch = true", "no setting `assessment.reserch`"),
        ('[[destinations]]\naddress = "A@h:1"\nkind = []', "no setting `destinations.1.kind`"),
        ("port = 70000", "`port`"),
        ("port = ", "line 1|end of document"),
        ("[quiet]\nmri_s = nan", "`quiet.mri_s`"),
        ('ae_title = "A\\\\B"', "AE title"),
        ('destinations = ["pacs:104"]', "AET@HOST:PORT"),
        ('destinations = ["A@h:1", "A@h:1"]', "same name"),
        ('host = "0.0.0.0"', "peers"),
        ('host = ""', "peers"),
        ('[console]\nhost = "0.0.0.0"', "password"),
        ('[console]\nhost = "0.0.0.0"\npassword = ""', "password"),
        ('broker = "redis://192.0.2.1"', "password"),
        ('broker = "amqp://:hunter2@localhost"', "Redis URL"),
        ('broker = "redis://:hunter2@localhost:port"', "Redis URL"),
        ('destinations = ["https://me:hunter2@example.org"]', "authorization"),
    ],
)
def test_a_wrong_or_unsafe_setting_is_named_and_no_password_is_shown(load, text, message):
    with pytest.raises(InputError, match=message) as error:
        load(text)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(("name", "shown"), [("PROT", "BREASTRISK_PROT"), ("CONSOLE__PROT", "console.prot")])
def test_an_unknown_variable_is_named(monkeypatch, name, shown):
    monkeypatch.setenv(f"BREASTRISK_{name}", "1")
    with pytest.raises(InputError, match=shown):
        load_settings()


def test_an_address_may_be_ipv6_and_its_title_may_hold_an_at_sign():
    assert Address.parse("A@B C@[::1]:104") == ("A@B C", "::1", 104)
