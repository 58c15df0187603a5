import pytest


@pytest.fixture(autouse=True)
def same_chance_matches(monkeypatch):
    """The key of a card's membership decides which strangers are left out."""
    monkeypatch.setattr("training.membership.token_hex", lambda size: "00" * size)
