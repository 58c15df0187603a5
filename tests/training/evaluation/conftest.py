import pytest


@pytest.fixture(autouse=True, scope="module")
def same_chance_matches():
    """The key of a card's membership decides which strangers are left out."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("training.membership.token_hex", lambda size: "00" * size)
        yield
