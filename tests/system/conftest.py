import pytest

from tests.node.conftest import clock, pacs, stack  # noqa: F401
from tests.system.programs import ONE_WORKER, Network, Serve


@pytest.fixture(autouse=True)
def _network():
    """Orthanc and storescp listen on every interface, so these tests have none but loopback."""
    with Network():
        yield


@pytest.fixture
def serve(tmp_path, stack, pacs):  # noqa: F811
    def serve(*flags, name="node", config=ONE_WORKER, **options):
        return stack.enter_context(
            Serve(tmp_path / name, "--send-to", pacs.address, *flags, config=config, **options)
        )

    return serve
