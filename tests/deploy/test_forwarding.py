import json
from pathlib import Path

import pytest
from pydicom import uid

from tests.system.programs import Network, Orthanc, Serve, free_port, wait_for
from training.phantoms import mri
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

SCRIPT = Path(__file__).parents[2] / "deploy/orthanc/forward.lua"


@pytest.mark.needs("Orthanc", "ip")
def test_orthanc_forwards_breast_series_once_and_never_the_results(tmp_path):
    breast_mri, brain, ct = mri.exam(2)[:1], mri.exam(3)[:1], mammogram(4)[:1]
    brain[0].update({"BodyPartExamined": "BRAIN", "StudyDescription": "MR head", "ProtocolName": "DCE"})
    ct[0].update({"Modality": "CT", "SOPClassUID": uid.CTImageStorage})
    views = mammogram(1)
    with Network():
        pacs_port = free_port()
        node = Serve(tmp_path / "node", "--send-to", f"ORTHANC@127.0.0.1:{pacs_port}", quiet_s=3)
        modalities = {"breastrisk": ["BREASTRISK", "127.0.0.1", node.port]}
        pacs = Orthanc(
            tmp_path / "pacs",
            DicomPort=pacs_port,
            DicomModalities=modalities,
            LuaScripts=[str(SCRIPT)],
            StableAge=1,
        )
        pacs.port = pacs_port
        with pacs, node:
            pacs.upload(*write([*views, *breast_mri, *brain, *ct], tmp_path / "images"))
            studies = node.wait_until_done(2)
            assert {study.uid for study in studies} == {
                views[0].StudyInstanceUID,
                breast_mri[0].StudyInstanceUID,
            }
            assert pacs.files(views[0].StudyInstanceUID, "SEG")

            # Scripts see stable series in order: once a later one is forwarded, the results have had their turn.
            wait_for(lambda: all(series["IsStable"] for series in json.loads(pacs.request("/series?expand"))))
            pacs.upload(*write(mammogram(5)[:1], tmp_path / "later"))
            wait_for(lambda: len(node.studies()) == 3)
            jobs = json.loads(pacs.request("/jobs?expand"))
            assert sum(job["Content"]["InstancesCount"] for job in jobs) == len(views) + 2
