"""Many senders, many studies, huge objects, and a worker on another host."""

import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian

from node.ledger import Ledger, State
from node.listener.intake import Status
from node.spool import Spool
from tests.node.rig import mammogram
from tests.node.senders import Wire, encode, give
from tests.system.programs import (
    NO_WORKER,
    ONE_WORKER,
    Program,
    Redis,
    breastrisk,
    cap_memory,
    memory_mb,
    wait_for,
)

pytestmark = pytest.mark.needs("redis-server", "ip")
slow = pytest.mark.slow


def footprint(node, parts):
    """Each process's megabytes and open files, once the associations have closed."""
    pids = {"node": node.process.pid} | {part: node.process_of(part) for part in parts}
    wait_for(
        lambda: Path(f"/proc/{pids['listener']}/status").read_text().split("Threads:")[1].split()[0] <= "4"
    )
    return {
        part: (round(memory_mb(pid)), len(list(Path(f"/proc/{pid}/fd").iterdir())))
        for part, pid in pids.items()
    }


def check_flat(before, after):
    print(before, after)
    for part, (megabytes, files) in after.items():
        assert megabytes < before[part][0] + 15, part
        assert files <= before[part][1] + 3, part


@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=slow)])
def test_32_senders_at_once_leave_memory_and_open_files_flat(serve, rounds):
    node = serve(config=NO_WORKER, quiet_s=3600)

    def all_at_once(turn):
        views = [list(map(encode, mammogram((turn, sender)))) for sender in range(32)]
        wires = [Wire(node.port) for _ in views]

        def store(wire, encoded):
            with wire:
                return list(map(wire.store, encoded))

        with ThreadPoolExecutor(32) as pool:
            assert list(pool.map(store, wires, views)) == [[0] * 4] * 32

    all_at_once("warm-up")
    before = footprint(node, ["listener"])
    for turn in range(rounds):
        all_at_once(turn)
    check_flat(before, footprint(node, ["listener"]))
    assert [study.objects for study in node.studies()] == [4] * 32 * (rounds + 1)
    assert memory_mb(node.process_of("listener"), "VmHWM") < 200


@slow
def test_2000_studies_in_a_row_leave_memory_and_open_files_flat(serve, pacs):
    node, footprints = serve(quiet_s=3), []
    for names in (range(200), range(200, 2000)):
        for name in names:
            give(node, mammogram(name))
        with Ledger(node.data) as ledger:
            wait_for(lambda total=names.stop: ledger.counts()[State.ASSESSED] == total, timeout_s=3600)
        footprints.append(footprint(node, ["listener", "worker", "pool"]))
    check_flat(*footprints)
    assert len({report.PatientID for report in pacs.received}) == len(pacs.received) == 2000


@pytest.mark.parametrize("limit_gib", [0.25, pytest.param(4, marks=slow)])
def test_huge_objects_are_refused_under_a_memory_cap(serve, limit_gib):
    node, view = serve(config=f"{NO_WORKER}[limits]\nobject_gib = {limit_gib}", quiet_s=3600), mammogram()[0]
    give(node, [view])
    listener = node.process_of("listener")
    cap_memory(listener, more_mb=100)
    del view.PixelData
    header, zeros, past_the_limit = encode(view), bytes(2**20), int(limit_gib * 1024) + 1

    def answer(start, piece, count, **options):
        with Wire(node.port, **options) as wire:
            wire.begin()
            wire.fragment(start)
            for _ in range(count):
                wire.fragment(piece)
            return wire.finish()

    def opening(group, element, megabytes):
        return header + struct.pack("<HH2s2xL", group, element, b"OB", megabytes << 20)

    deflater = zlib.compressobj(wbits=-15)
    start, piece = (deflater.compress(part) + deflater.flush(zlib.Z_FULL_FLUSH) for part in (header, zeros))
    assert answer(opening(0x7FE0, 0x10, 200), zeros, 200) == Status.SUCCESS
    assert answer(header, zeros, past_the_limit) == Status.TOO_LARGE
    assert (
        answer(start, piece, 10 * past_the_limit, syntax=DeflatedExplicitVRLittleEndian) == Status.TOO_LARGE
    )
    assert answer(opening(0x7FD1, 0x1000, 200), zeros, 200) == Status.SUCCESS  # no pixels: the header is kept
    assert answer(header, zeros, 200) == Status.CANNOT_UNDERSTAND  # millions of empty elements
    assert node.process_of("listener") == listener
    print(memory_mb(listener, "VmHWM"))
    assert memory_mb(listener, "VmHWM") < 200


def test_a_worker_on_another_host_shares_the_work_and_cutting_its_link_loses_nothing(
    serve, pacs, tmp_path, stack
):
    def ip(arguments):
        subprocess.run(["ip", *arguments.split()], check=True)

    ip("link add here type veth peer name there")
    ip("address add 192.0.2.1/24 dev here")
    ip("link set here up")
    broker = stack.enter_context(Redis(tmp_path / "redis", "192.0.2.1", password="secret"))
    node = serve("--broker", broker.url, config=f"{ONE_WORKER}silence_s = 10")

    # The other host has a network of its own, and sees only the spool, at another path.
    (tmp_path / "mounted").mkdir()
    (tmp_path / "mounted" / "spool").symlink_to(node.data / "spool")
    setup = "until ip link set there up; do sleep 0.1; done; ip address add 192.0.2.2/24 dev there"
    command = breastrisk(
        "worker", "--data", tmp_path / "mounted", "--broker", broker.url, "--queue", "mammography"
    )
    remote = stack.enter_context(
        Program(tmp_path / "remote", ["unshare", "--net", "sh", "-c", f'{setup}; exec "$@"', "sh", *command])
    )
    wait_for(
        lambda: (
            Path(f"/proc/{remote.process.pid}/ns/net").readlink()
            != Path("/proc/thread-self/ns/net").readlink()
        )
    )
    ip(f"link set there netns {remote.process.pid}")
    wait_for(lambda: len(Spool(node.data).workers()) == 2, "both workers")

    sent = 0
    while not ("job done" in remote.log and "job done" in node.log):
        assert sent < 60
        give(node, [view for name in range(sent, sent + 4) for view in mammogram(name)])
        node.wait_until_done(sent := sent + 4)
    give(node, [view for name in range(sent, sent + 6) for view in mammogram(name)])
    wait_for(lambda: node.studies()[5].state != State.RECEIVING)
    ip("link set here down")
    assert {study.state for study in node.wait_until_done(sent + 6)} == {State.ASSESSED}
    assert len({report.PatientID for report in pacs.received}) == len(pacs.received) == sent + 6
