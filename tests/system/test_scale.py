"""Many senders, many studies, huge objects, and a worker on another host."""

import itertools
import struct
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from pydicom.uid import DeflatedExplicitVRLittleEndian
from pynetdicom import ALL_TRANSFER_SYNTAXES, AllStoragePresentationContexts, build_context

from benchmarks.memory import memory_mb, peak_memory_mb
from node.ledger import Ledger, State
from node.listener.intake import Status
from node.spool import Spool
from tests.node.rig import mammogram
from tests.node.senders import Wire, encode, give
from tests.system.programs import (
    NO_WORKER,
    ONE_WORKER,
    Network,
    Program,
    Redis,
    breastrisk,
    cap_memory,
    wait_for,
)
from tests.system.relay import Relay

pytestmark = pytest.mark.needs("redis-server", "ip", "nsenter")
slow = pytest.mark.slow


def footprint(node, parts):
    """Each process's megabytes and open files, once the associations have closed."""
    pids = {"node": node.process.pid} | {part: node.process_of(part) for part in parts}
    wait_for(lambda: len(list(Path(f"/proc/{pids['listener']}/task").iterdir())) <= 4, "threads to end")
    return {
        part: (round(memory_mb(pid)), len(list(Path(f"/proc/{pid}/fd").iterdir())))
        for part, pid in pids.items()
    }


def check_flat(before, after):
    print(before, after)
    for part, (megabytes, files) in after.items():
        assert megabytes < before[part][0] + 15, part
        assert files <= before[part][1] + 3, part


def check_listener_is_small(node):
    peak_mb = peak_memory_mb(node.process_of("listener"))
    print(f"The listener's peak was {peak_mb:.0f} MB.")
    assert peak_mb < 200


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
    check_listener_is_small(node)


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
    check_listener_is_small(node)


@pytest.mark.parametrize("offers", [1, pytest.param(127, marks=slow)])
def test_64_senders_of_the_costliest_headers_leave_the_listener_small(serve, offers):
    node, view = serve(config=f"{NO_WORKER}[limits]\nstall_s = 3600", quiet_s=3600), mammogram()[0]
    classes = [context.abstract_syntax for context in AllStoragePresentationContexts[-offers:]]
    greed = [build_context(sop_class, ALL_TRANSFER_SYNTAXES) for sop_class in classes]
    with ExitStack() as stack:
        wires = [stack.enter_context(Wire(node.port, others=greed)) for _ in range(64)]
        for number, wire in enumerate(wires):
            wire.begin()
            wire.fragment(empty_items(4000 + number) + encode(view))
        with ThreadPoolExecutor(64) as pool:
            assert list(pool.map(Wire.finish, wires)) == [0] * 64
    check_listener_is_small(node)


def empty_items(count):
    """A sequence of undefined length, which pydicom parses at once, into an object for each 8 bytes."""
    opening = struct.pack("<HH2s2xL", 8, 6, b"SQ", 2**32 - 1)
    return opening + struct.pack("<HHL", 0xFFFE, 0xE000, 0) * count + struct.pack("<HHL", 0xFFFE, 0xE0DD, 0)


def test_a_worker_on_another_host_shares_the_work_and_cutting_its_link_loses_nothing(
    serve, pacs, tmp_path, stack
):
    broker = stack.enter_context(Redis(tmp_path / "redis", password="secret"))
    node, mount = serve("--broker", broker.url, config=f"{ONE_WORKER}silence_s = 5"), tmp_path / "mount"
    wait_for(lambda: node.process_of("worker"))
    mount.mkdir()
    (mount / "spool").symlink_to(node.data / "spool")
    with Network():  # the other host: a network of its own, and only the spool, at another path
        link = Relay(broker.port)
        flags = ("--data", mount, "--broker", f"redis://:secret@127.0.0.1:{link.port}/0")
        remote = stack.enter_context(
            Program(tmp_path / "remote", breastrisk("worker", *flags, "--queue", "mammography"))
        )
    stack.enter_context(link)
    wait_for(lambda: len(Spool(node.data).workers()) == 2, "both workers")
    names = itertools.count()

    def set_link(state):
        (mount / "next").symlink_to(node.data / "spool" if state == "up" else tmp_path / "nowhere")
        (mount / "next").replace(mount / "spool")
        inside = ["nsenter", f"--net=/proc/{remote.process.pid}/ns/net"]
        subprocess.run([*inside, "ip", "link", "set", "lo", state], check=True)

    def send_some():
        give(node, [view for name in itertools.islice(names, 6) for view in mammogram(name)])

    def both_work():
        before = [program.log.count("job done") for program in (node, remote)]
        send_some()
        node.wait_until_done()
        return node.log.count("job done") > before[0] and remote.log.count("job done") > before[1]

    wait_for(both_work, "both workers to take jobs")
    send_some()
    wait_for(lambda: node.studies()[5].state not in (State.RECEIVING, State.QUEUED))
    set_link("down")
    node.wait_until_done()
    set_link("up")
    wait_for(both_work, "the worker to come back")
    assert remote.stop() == 0
    assert {study.state for study in node.studies()} == {State.ASSESSED}
    assert len({report.PatientID for report in pacs.received}) == len(pacs.received) == next(names)
