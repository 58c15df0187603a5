import pytest
from pynetdicom import AE
from pynetdicom.sop_class import Verification

from node.diagnosis import diagnose
from node.settings import Settings
from tests.system.programs import Redis, free_port


def failures(**settings):
    return {found.subject: found.message for found in diagnose(Settings(**settings)) if not found.passed}


def test_a_sound_site_passes_and_nothing_is_written(tmp_path):
    pacs = AE("PACS")
    pacs.add_supported_context(Verification)
    server = pacs.start_server(("127.0.0.1", 0), block=False)
    try:
        address = f"PACS@127.0.0.1:{server.server_address[1]}"
        assert failures(data=tmp_path / "data", destinations=[address], limits={"free_disk_gib": 0}) == {}
    finally:
        server.shutdown()
    assert not (tmp_path / "data").exists()


def test_each_fault_is_found_with_its_remedy_and_no_password(tmp_path):
    (tmp_path / "clinical.csv").write_text("patient_id,clips\n1,perhaps\n")
    found = failures(
        data=tmp_path,
        limits={"free_disk_gib": 1e9},
        broker=f"redis://:hunter2@127.0.0.1:{free_port()}",
        assessment={"device": "cuda:99", "research": True},
        models=[tmp_path / "nothing"],
        clinical_table=tmp_path / "clinical.csv",
        tls={"certificate": tmp_path / "none.pem", "key": tmp_path / "none.key"},
        destinations=[f"PACS@127.0.0.1:{free_port()}"],
    )
    remedies = {
        "disk": "Make room",
        "broker": "Start Redis",
        "device": "CUDA build",
        "model": "not a model bundle",
        "clinical table": "line 2",
        "TLS": "PEM",
        "destination": "Check its address",
        "results": "research = true",
    }
    assert found.keys() == remedies.keys()
    assert all(remedy in found[subject] for subject, remedy in remedies.items())
    assert "hunter2" not in found["broker"]


@pytest.mark.needs("redis-server")
def test_redis_passes_only_with_its_password(tmp_path):
    with Redis(tmp_path, password="right") as redis:
        assert "broker" not in failures(data=tmp_path, broker=redis.url)
        assert "broker" in failures(data=tmp_path, broker=redis.url.replace("right", "wrong"))
