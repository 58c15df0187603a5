import time
from contextlib import ExitStack

import pytest

from tests.node.rig import Clock, Pacs, Rig


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "time", clock)
    return clock


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def pacs(stack):
    return stack.enter_context(Pacs())


@pytest.fixture
def start(tmp_path, clock, stack, pacs):
    """Starts a node, in the same folder each time. By default it sends reports to `pacs`."""

    def start(**settings):
        defaults = {"destinations": [{"name": "pacs", "address": pacs.address}]}
        return stack.enter_context(Rig(tmp_path / "data", clock, **defaults | settings))

    return start


@pytest.fixture
def node(start):
    return start()
