"""TLS in both directions, with client certificates, against DCMTK and Orthanc."""

import socket
import subprocess

import pytest

from engine.errors import InputError
from node.ledger import State
from node.peers import ServerTls
from tests.node.rig import Rig, mammogram
from tests.system.programs import Orthanc, Storescp, storescu
from tests.system.relay import Relay
from training.phantoms.identity import write

pytestmark = pytest.mark.needs("openssl", "dcmdump", "ip")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    """An authority, certificates from it for the node and the PACS, and a stranger's own."""
    folder = tmp_path_factory.mktemp("keys")
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    for name, options in {"ca": "", "stranger": "", "node": signed, "pacs": signed}.items():
        command = (
            f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem"
        )
        subprocess.run(f"{command} {options}".split(), cwd=folder, check=True, capture_output=True)
    return folder


def ours(keys, name="node", ca="ca"):
    return {"certificate": keys / f"{name}.pem", "key": keys / f"{name}.key", "ca": keys / f"{ca}.pem"}


def dcmtks(keys, name="pacs"):
    return ["+tls", keys / f"{name}.key", keys / f"{name}.pem", "+cf", keys / "ca.pem"]


def test_only_a_sender_with_a_signed_certificate_gets_in(keys, tmp_path, clock):
    files = write(mammogram(), tmp_path / "in")
    with Rig(tmp_path / "data", clock, tls=ours(keys)) as node:
        for options in ([], ["+tla", "+cf", keys / "ca.pem"], dcmtks(keys, "stranger")):
            assert storescu(node.port, *files, options=["-R", *options], check=False).returncode
        assert not node.files()
        with socket.create_connection(("127.0.0.1", node.port)):  # one that never shakes hands
            storescu(node.port, *files, options=["-R", *dcmtks(keys)])
        assert node.study.objects == 4


@pytest.mark.parametrize(
    ("name", "ca", "host", "arrives"),
    [
        ("node", "ca", "127.0.0.1", True),
        ("stranger", "ca", "127.0.0.1", False),
        ("node", "stranger", "127.0.0.1", False),
        ("node", "ca", "127.0.0.2", False),
    ],
)
def test_results_go_only_where_each_side_trusts_the_other(
    keys, tmp_path, clock, stack, name, ca, host, arrives
):
    pacs = stack.enter_context(Storescp(tmp_path / "pacs", *dcmtks(keys)))
    destination = {"address": f"PACS@{host}:{pacs.port}", "tls": ours(keys, name, ca), "timeout_s": 10}
    node = stack.enter_context(Rig(tmp_path / "data", clock, destinations=[destination]))
    node.receive(mammogram())
    node.run()
    assert (len(pacs.datasets()), node.study.state) == (
        (1, State.ASSESSED) if arrives else (0, State.DELIVERING)
    )


@pytest.mark.needs("Orthanc")
def test_stow_rs_goes_only_where_each_side_trusts_the_other(keys, tmp_path, clock, stack):
    # A proxy ends TLS, since Orthanc 1.10 crashes when SslVerifyPeers meets a client certificate.
    pacs = stack.enter_context(Orthanc(tmp_path / "pacs"))
    proxy = stack.enter_context(Relay(pacs.http_port, ServerTls(**ours(keys, "pacs")).context()))
    choices = {"node": ours(keys), "stranger": ours(keys, "stranger"), "wary": ours(keys, ca="stranger")}
    address = f"https://127.0.0.1:{proxy.port}/dicom-web"
    destinations = [{"name": name, "address": address, "tls": tls} for name, tls in choices.items()]
    node = stack.enter_context(Rig(tmp_path / "data", clock, destinations=destinations))
    node.receive(mammogram())
    node.run()
    assert [backlog.delivered for backlog in node.ledger.backlogs()] == [1, 0, 0]
    assert len(pacs.datasets()) == 1


def test_a_key_that_does_not_fit_stops_the_start(keys, tmp_path, clock):
    with (
        pytest.raises(InputError, match=r"pacs\.key"),
        Rig(tmp_path, clock, tls=ours(keys) | {"key": keys / "pacs.key"}),
    ):
        pass
