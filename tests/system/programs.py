"""Real programs for tests and benchmarks. Each is a context manager that starts it and ends it.

Orthanc cannot be told where to listen, so it runs inside a `Network`: a namespace with nothing but
loopback. Inside `with Network():` the calling thread, and all that it starts, are in there too.
"""

import ctypes
import io
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pydicom

from benchmarks.memory import memory_mb
from engine.errors import InputError
from node.ledger import Ledger, State

PATIENCE_S = 400
DICOMWEB_PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
BUSY = (State.RECEIVING, State.QUEUED, State.ASSESSING, State.DELIVERING)
ONE_WORKER = '[assessment.reports]\nkinds = ["report"]\n[workers]\nmri = []\n'  # settings for a cheap node
NO_WORKER = f"{ONE_WORKER}mammography = []\n"
_CLONE_NEWNET = 0x40000000
_ports_given = set()


def wait_for(condition, what="the condition", timeout_s=PATIENCE_S):
    """The condition's first true value."""
    start = time.monotonic()
    while not (value := condition()):
        if (waited_s := time.monotonic() - start) > timeout_s:
            raise TimeoutError(f"Gave up waiting for {what}.")
        time.sleep(min(0.01 + waited_s / 10, 0.5))
    return value


def free_port():
    """Below the range that outgoing connections use, so it stays free while its program restarts."""
    while True:
        port = 15000 + int.from_bytes(os.urandom(2)) % 15000
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in _ports_given:
                _ports_given.add(port)
                return port


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def dcmtk(name):
    """DCMTK's program, and not pynetdicom's of the same name."""
    folders = [folder for folder in os.get_exec_path() if (Path(folder) / "dcmdump").exists()]
    return shutil.which(name, path=os.pathsep.join(folders))


def storescu(port, *paths, options=("-R",), check=True):
    command = [dcmtk("storescu"), *options, "+sd", "+r", "127.0.0.1", str(port), *paths]
    return subprocess.run(command, env=os.environ | {"TCP_NODELAY": "1"}, check=check, capture_output=True)


def is_alive(pid):
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def cap_memory(pid, more_mb):
    resource.prlimit(pid, resource.RLIMIT_DATA, (int((memory_mb(pid, "VmData") + more_mb) * 1e6),) * 2)


class Network:
    """A network namespace of its own. Without the right to make one, the test is skipped."""

    depth = 0

    def __enter__(self):
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._outside = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        if self._libc.unshare(_CLONE_NEWNET):
            import pytest

            os.close(self._outside)
            pytest.skip("making a network namespace needs root: try `unshare -rn pytest`")
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        Network.depth += 1
        return self

    def __exit__(self, *_):
        Network.depth -= 1
        self._libc.setns(self._outside, _CLONE_NEWNET)
        os.close(self._outside)


class Program:
    """A process in a session of its own, with its output in `folder/log`."""

    def __init__(self, folder, command, port=None, env=None):
        self.folder, self.command, self.port, self.env = Path(folder), command, port, env or {}
        self.folder.mkdir(parents=True, exist_ok=True)
        self.process = None

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()

    def start(self, wait=True):
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                list(map(str, self.command)),
                cwd=self.folder,
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        if wait:
            wait_for(
                lambda: self.process.poll() is not None or self.is_ready(), f"{self.command[0]} to start"
            )
            assert self.process.poll() is None, self.log
        return self

    def is_ready(self):
        return self.port is None or is_listening(self.port)

    def stop(self, how=signal.SIGTERM):
        """Signal its process group, as a terminal does, and return its exit status."""
        os.killpg(self.process.pid, how)
        return self.process.wait(PATIENCE_S)

    def kill(self):
        if self.process and self.process.poll() is None:
            self.stop(signal.SIGKILL)

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def descendants(self):
        """The process IDs of its children, and of theirs."""
        return _descendants(self.process.pid)


def _descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += map(int, listing.read_text().split())
    return found + [grandchild for child in found for grandchild in _descendants(child)]


class Redis(Program):
    """Keeps nothing on disk, so a restart loses everything."""

    def __init__(self, folder, password=None):
        port = free_port()
        command = ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""]
        super().__init__(folder, command + (["--requirepass", password] if password else []), port)
        self.url = f"redis://{f':{password}@' if password else ''}127.0.0.1:{port}/0"


class Storescp(Program):
    """A PACS that only stores. DCMTK's storescp listens on every interface, so use it in a `Network`."""

    def __init__(self, folder, *options):
        assert Network.depth, "start storescp inside a Network"
        port, self.store = free_port(), Path(folder) / "store"
        self.store.mkdir(parents=True, exist_ok=True)
        command = [dcmtk("storescp"), "-od", self.store, *options, port]
        super().__init__(folder, command, port, {"TCP_NODELAY": "1"})
        self.address = f"PACS@127.0.0.1:{port}"

    def datasets(self):
        return [pydicom.dcmread(path) for path in sorted(self.store.iterdir())]


class Orthanc(Program):
    """Orthanc with DICOMweb at `url`/dicom-web. Keywords are added to its configuration."""

    def __init__(self, folder, nodelay=True, **configuration):
        assert Network.depth, "start Orthanc inside a Network"
        port, self.http_port = free_port(), free_port()
        super().__init__(folder, ["Orthanc", "orthanc.json"], port, {"TCP_NODELAY": "1"} if nodelay else {})
        self.address, self.url = f"ORTHANC@127.0.0.1:{port}", f"http://127.0.0.1:{self.http_port}"
        defaults = {
            "StorageDirectory": "storage",
            "IndexDirectory": "storage",
            "DicomAet": "ORTHANC",
            "DicomPort": port,
            "HttpPort": self.http_port,
            "RemoteAccessAllowed": False,
            "AuthenticationEnabled": False,
            "Plugins": [str(DICOMWEB_PLUGIN)] if DICOMWEB_PLUGIN.exists() else [],
            "DicomWeb": {"Enable": True, "Root": "/dicom-web/"},
        }
        (self.folder / "orthanc.json").write_text(json.dumps(defaults | configuration))

    def is_ready(self):
        return is_listening(self.http_port) and super().is_ready()

    def request(self, path, body=None, method=None):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(urllib.request.Request(self.url + path, body, method=method)) as response:
            return response.read()

    def upload(self, *paths):
        for path in paths:
            self.request("/instances", Path(path).read_bytes())

    def files(self, study_uid="", modality=""):
        """The bytes of each stored object that matches."""
        query = {"Level": "Instance", "Query": {"StudyInstanceUID": study_uid, "Modality": modality}}
        found = json.loads(self.request("/tools/find", json.dumps(query).encode()))
        return [self.request(f"/instances/{instance}/file") for instance in found]

    def datasets(self, study_uid="", modality=""):
        return [pydicom.dcmread(io.BytesIO(content)) for content in self.files(study_uid, modality)]


def breastrisk(*arguments):
    return [sys.executable, "-m", "node", *map(str, arguments)]


class Serve(Program):
    """`breastrisk serve` on a free port with a short quiet period. `config` is the text of a site file."""

    def __init__(self, folder, *flags, config="", quiet_s=1, console=False):
        port, self.data, self.config = free_port(), Path(folder) / "data", Path(folder) / "site.toml"
        command = breastrisk("serve", "--config", self.config, "--quiet-seconds", quiet_s, *flags)
        super().__init__(folder, command, port, {} if console else {"BREASTRISK_CONSOLE__ENABLED": "false"})
        self.config.write_text(f'port = {port}\ndata = "data"\n{config}')

    def processes_of(self, part):
        """The process IDs of its "listener", of each "worker", or of each worker's "pool"."""
        mark = {"listener": b"node.listener", "worker": b"node.worker", "pool": b"spawn_main"}[part]
        found = []
        for pid in self.descendants():
            with suppress(OSError):
                found += [pid] * (mark in Path(f"/proc/{pid}/cmdline").read_bytes())
        return found

    def process_of(self, part):
        """The first of them; None until there is one."""
        return next(iter(self.processes_of(part)), None)

    def studies(self):
        """Newest first."""
        with suppress(InputError), Ledger(self.data) as ledger:
            return ledger.newest(limit=10**6)
        return []

    def wait_until_done(self, studies=1, timeout_s=PATIENCE_S):
        """Its studies, once there are that many and all are in a final state."""

        def done():
            assert self.process.poll() is None, self.log
            found = self.studies()
            return len(found) >= studies and all(study.state not in BUSY for study in found) and found

        try:
            return wait_for(done, "the node to finish", timeout_s)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.log[-5000:]}") from None
