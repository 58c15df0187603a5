"""`serve` and `worker` as programs: stopping, restarting, sharing, and running out of things."""

import base64
import json
import socket
import subprocess
import urllib.request
from pathlib import Path

import numpy as np
import pytest
import redis

from engine.errors import InputError
from node.ledger import State
from node.service import running
from node.settings import Settings
from node.spool import Spool
from tests.node.rig import mammogram
from tests.node.senders import evidence_of, give, send
from tests.system.programs import (
    NO_WORKER,
    ONE_WORKER,
    PATIENCE_S,
    Program,
    Redis,
    Serve,
    breastrisk,
    cap_memory,
    is_alive,
    wait_for,
)

pytestmark = pytest.mark.needs("redis-server", "ip")


def test_each_device_gets_a_worker_and_none_outlives_a_node_that_is_killed(serve):
    node = serve(config='[workers]\nmammography = ["cpu", "auto"]\nmri = []')
    workers = wait_for(lambda: len(found := Spool(node.data).workers()) == 2 and found, "both workers")
    assert sorted(worker.device for worker in workers) == ["auto", "cpu"]
    family = node.descendants()
    node.kill()
    wait_for(lambda: not any(map(is_alive, family)), "its children to end")


def test_a_node_does_not_start_with_a_device_that_is_not_there(tmp_path):
    settings = Settings(data=tmp_path, port=0, workers={"mri": ["cuda:99"]})
    with pytest.raises(InputError, match="cuda:99"), running(settings):
        pass


def test_a_pacs_that_never_answers_cannot_keep_the_node_from_stopping(serve):
    with socket.create_server(("127.0.0.1", 0)) as mute:
        mute.settimeout(PATIENCE_S)
        node = serve("--send-to", f"MUTE@127.0.0.1:{mute.getsockname()[1]}")
        give(node, mammogram())
        with mute.accept()[0] as connection:
            assert connection.recv(1) == b"\1"
            assert node.stop() == 0
            # Had it waited for the timeout, it would have sent an A-ABORT.
            assert not connection.makefile("rb").read().endswith(b"\7\0\0\0\0\4\0\0\0\0")


def test_a_second_node_on_the_same_folder_or_port_is_refused_and_the_first_goes_on(serve, tmp_path):
    node = serve(config=NO_WORKER)
    for flags, message in (
        (["--port", 0], "Another node is running"),
        (["--data", tmp_path / "other"], "Cannot listen on port"),
    ):
        second = subprocess.run(
            breastrisk("serve", "--config", node.config, *flags), capture_output=True, text=True
        )
        assert (second.returncode, message in second.stderr) == (2, True)
    give(node, mammogram())


def test_two_nodes_share_a_redis_that_is_restarted_empty_and_no_patient_is_named(
    serve, pacs, tmp_path, stack
):
    broker = stack.enter_context(Redis(tmp_path / "redis"))
    idle, busy = (serve("--broker", broker.url, name=name, config=NO_WORKER, console=True) for name in "ab")
    studies = [mammogram(name) for name in range(5)]
    give(idle, studies[0])
    give(busy, studies[1])
    client = redis.Redis(port=broker.port)
    queues = wait_for(lambda: len(keys := list(client.scan_iter(_type="list"))) == 2 and keys, "both jobs")
    seen = [str(client.lrange(queue, 0, -1)) for queue in queues]
    seen += [str(base64.b64decode(json.loads(client.lindex(queue, 0))["body"])) for queue in queues]

    command = breastrisk("worker", "--config", busy.config, "--broker", broker.url, "--queue", "mammography")
    worker = stack.enter_context(Program(tmp_path / "worker", command))
    busy.wait_until_done(1)
    give(busy, studies[2] + studies[3])
    wait_for(lambda: busy.studies()[1].state != State.RECEIVING)
    broker.kill()
    broker.start()
    busy.wait_until_done(3)
    broker.kill()  # now under an idle worker
    broker.start()
    give(busy, studies[4])
    busy.wait_until_done(4)
    assert sorted(report.PatientID for report in pacs.received) == sorted(
        study[0].PatientID for study in studies[1:]
    )
    assert idle.studies()[0].state == State.ASSESSING

    [console_url] = [line["url"] for line in map(json.loads, busy.log.splitlines()) if "url" in line]
    with urllib.request.urlopen(f"{console_url}metrics") as metrics:
        seen += [metrics.read().decode(), idle.log, busy.log, worker.log]
    for view, *_ in studies:
        for identity in (view.PatientID, str(view.PatientName), view.PatientBirthDate, view.AccessionNumber):
            assert identity not in "".join(seen)


def test_a_study_that_exhausts_a_workers_memory_fails_with_a_report_and_the_next_is_assessed(serve, pacs):
    node = serve(config=f"{ONE_WORKER}attempts = 2")
    give(node, mammogram("first"))
    node.wait_until_done(1)
    cap_memory(node.process_of("pool"), more_mb=30)
    [huge] = mammogram("huge")[:1]
    huge.PixelData = np.kron(huge.pixel_array, np.ones((60, 60), np.uint16)).tobytes()
    huge.Rows, huge.Columns, huge.ImagerPixelSpacing = huge.Rows * 60, huge.Columns * 60, [0.05, 0.05]
    give(node, [huge])
    give(node, mammogram("next"))
    assert [study.state for study in node.wait_until_done(3)] == [
        State.ASSESSED,
        State.FAILED,
        State.ASSESSED,
    ]
    assert len(pacs.received) == 3
    assert "MemoryError" in node.log


def test_a_disk_that_really_fills_refuses_objects_and_recovers_by_itself(tmp_path, pacs):
    node = Serve(tmp_path, "--send-to", pacs.address, config=f"{ONE_WORKER}[limits]\nfree_disk_gib = 0")
    node.data.mkdir()
    mount = 'mount -t tmpfs -o size=16m none data && exec "$@"'
    node.command = ["unshare", "--mount", "sh", "-c", mount, "sh", *node.command]
    with node:
        filler = Path(f"/proc/{node.process.pid}/root{node.data}/filler")
        give(node, mammogram("before"))
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(2**24))
        assert set(send(node.port, mammogram("during"))) == {0xA700}
        wait_for(lambda: "SQLITE_FULL" in node.log, "the node to meet the full disk")
        filler.unlink()
        give(node, mammogram("during"))
        wait_for(lambda: len(pacs.received) == 2, "both reports")
    assert all(len(evidence_of(report)) == 4 for report in pacs.received)


def test_a_shorter_quiet_period_applies_to_a_study_that_was_already_waiting(tmp_path):
    with Serve(tmp_path, config=NO_WORKER, quiet_s=3600) as node:
        give(node, mammogram())
    with Serve(tmp_path, config=NO_WORKER, quiet_s=1) as node:
        assert wait_for(lambda: node.studies()[0].state != State.RECEIVING)
