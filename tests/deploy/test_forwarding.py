import json
from pathlib import Path

import pytest
from pydicom import uid

from tests.system.programs import Network, Orthanc, Serve, free_port, wait_for
from training.phantoms import mri
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

SCRIPT = Path(__file__).parents[2] / "deploy/orthanc/forward.lua"


pytestmark = pytest.mark.needs("Orthanc", "ip")


@pytest.fixture
def pacs_and_node(tmp_path):
    with Network():
        pacs_port = free_port()
        node = Serve(tmp_path / "node", "--send-to", f"ORTHANC@127.0.0.1:{pacs_port}", quiet_s=3)
        pacs = Orthanc(
            tmp_path / "pacs",
            DicomPort=pacs_port,
            DicomModalities={"breastrisk": ["BREASTRISK", "127.0.0.1", node.port]},
            LuaScripts=[str(SCRIPT)],
            StableAge=1,
        )
        pacs.port = pacs_port
        with pacs:
            yield pacs, node


def jobs(pacs, state):
    return [job for job in json.loads(pacs.request("/jobs?expand")) if job["State"] == state]


def test_orthanc_forwards_breast_series_once_and_never_the_results(pacs_and_node, tmp_path):
    pacs, node = pacs_and_node
    missed, views, later = mammogram(6)[:1], mammogram(1), mammogram(5)[:1]
    breast_mri, brain, ct = mri.exam(2)[:1], mri.exam(3)[:1], mammogram(4)[:1]
    brain[0].update({"BodyPartExamined": "BRAIN", "StudyDescription": "MR head", "ProtocolName": "DCE"})
    ct[0].update({"Modality": "CT", "SOPClassUID": uid.CTImageStorage})
    pacs.upload(*write(missed, tmp_path / "while the node is down"))
    wait_for(lambda: jobs(pacs, "Failure"))
    with node:
        pacs.upload(*write([*views, *breast_mri, *brain, *ct], tmp_path / "images"))
        received = {study.uid for study in node.wait_until_done(3)}
        assert received == {images[0].StudyInstanceUID for images in (missed, views, breast_mri)}
        assert pacs.files(views[0].StudyInstanceUID, "SEG")

        # Stable series are seen in order: once a later one is forwarded, the results have had their turn.
        wait_for(lambda: all(series["IsStable"] for series in json.loads(pacs.request("/series?expand"))))
        pacs.upload(*write(later, tmp_path / "later"))
        wait_for(lambda: len(node.studies()) == 4 and not jobs(pacs, "Running"))
        forwarded = sum(job["Content"]["InstancesCount"] for job in jobs(pacs, "Success"))
        assert forwarded == len(missed + views + breast_mri + later)
