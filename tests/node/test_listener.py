"""What the listener accepts, what it refuses, and what it keeps."""

import os
import socket
import stat
import struct
import subprocess
import sys
import zlib
from contextlib import suppress

import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydicom import uid
from pynetdicom import AllStoragePresentationContexts, build_context, sop_class

from engine.triage import keeps_pixels
from node.ledger import State
from node.listener import intake
from node.listener.contexts import is_accepted
from node.listener.intake import Intake, Status, Transfer
from node.spool import Spool
from tests.node.rig import chest_ct, mammogram, mri_exam
from tests.node.senders import MAMMOGRAM, Wire, associate, encode, send
from tests.system.programs import BUSY, wait_for

EXPLICIT, IMPLICIT = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
DEFLATED = uid.DeflatedExplicitVRLittleEndian


def store(node, encoded, syntax=EXPLICIT):
    with Wire(node.port, syntax=syntax) as wire:
        return wire.store(encoded)


def is_closed(connection):
    with connection, suppress(ConnectionResetError):
        while connection.recv(1024):
            pass
    return True


def test_the_listener_loads_neither_torch_nor_the_image_libraries():
    script = "import sys, node.listener.server, node.service; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"torch", "SimpleITK", "pandas", "highdicom", "skimage"} & set(loaded.stdout.split())


def test_an_echo_is_answered_and_the_association_released(node):
    association = associate(node.port, [build_context(sop_class.Verification), build_context(MAMMOGRAM)])
    assert association.send_c_echo().Status == 0
    association.release()
    assert association.is_released


@pytest.mark.parametrize("syntax", [EXPLICIT, IMPLICIT, uid.ExplicitVRBigEndian, DEFLATED])
def test_the_data_set_is_stored_as_it_came_and_privately(node, syntax):
    view = mammogram()[0]
    view["ViewCodeSequence"].is_undefined_length = True
    view.ViewCodeSequence[0].is_undefined_length_sequence_item = True
    assert store(node, encode(view, syntax), syntax) == 0
    [path] = node.files()
    assert path.read_bytes().endswith(encode(view, EXPLICIT if syntax == DEFLATED else syntax))
    assert pydicom.dcmread(path).PatientID == view.PatientID
    for private in (path, node.spool.root, node.ledger.path.parent, node.settings.data):
        assert not stat.S_IMODE(private.stat().st_mode) & 0o077


def test_success_comes_only_after_the_file_and_its_name_are_synced(node, monkeypatch):
    synced, fsync, add = [], os.fsync, intake.arrivals.add
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino) or fsync(descriptor)
    )
    monkeypatch.setattr(intake.arrivals, "add", lambda *arguments: synced.append("row") or add(*arguments))
    node.receive(mammogram()[:1])
    [path] = node.files()
    assert synced == [path.stat().st_ino, path.parent.stat().st_ino, node.spool.studies.stat().st_ino, "row"]
    assert node.ledger.execute("PRAGMA synchronous")[0][0] == 2


def test_a_sender_that_offers_only_jpeg_2000_gets_its_study_assessed(node):
    views = mammogram()
    for view in views:
        view.compress(uid.JPEG2000Lossless, generate_instance_uid=False)
    node.receive(views)
    node.run()
    assert node.study.state == State.ASSESSED


def test_every_storage_class_is_accepted_and_no_other_service():
    assert all(is_accepted(context.abstract_syntax) for context in AllStoragePresentationContexts)
    assert is_accepted(uid.UID("1.2.840.113681.2.9999"))
    assert not is_accepted(sop_class.StudyRootQueryRetrieveInformationModelFind)
    assert not is_accepted(sop_class.StorageCommitmentPushModel)


@pytest.mark.parametrize(
    ("offered", "chosen"),
    [
        ([IMPLICIT, EXPLICIT], EXPLICIT),
        ([uid.JPEGBaseline8Bit, IMPLICIT], IMPLICIT),
        ([uid.JPEGLosslessSV1, EXPLICIT], uid.JPEGLosslessSV1),
        ([EXPLICIT, uid.JPEGLosslessSV1], EXPLICIT),
        (["1.2.3.4", uid.JPEG2000], uid.JPEG2000),
    ],
)
def test_a_sender_is_never_led_to_lose_information(node, offered, chosen):
    association = associate(node.port, [build_context(MAMMOGRAM, offered)])
    association.release()
    assert association.accepted_contexts[0].transfer_syntax == [chosen]


def test_of_an_object_that_no_assessment_can_use_only_the_header_is_kept(node):
    [image] = chest_ct()
    image.add_new(0x00091001, "OB", bytes(2**20))
    node.receive([image])
    kept = pydicom.dcmread(node.files()[0])
    assert "PixelData" not in kept
    assert 0x00091001 not in kept
    assert (kept.PatientID, kept.Rows) == (image.PatientID, image.Rows)


def test_each_slice_is_judged_as_its_whole_header_would_be(node):
    images = mri_exam()[:6]
    images[2].ImageType, images[3].EchoTime = ["DERIVED", "SECONDARY", "SUBTRACTION"], 90
    images[4].PatientID = "ANOTHER"
    node.receive(images)
    kept = {stored.sop_instance_uid: stored.has_pixels for stored in node.ledger.objects(node.study.id)}
    assert kept == {image.SOPInstanceUID: keeps_pixels(image) for image in images}
    assert sum(kept.values()) == 4
    assert node.ledger.studies_of("ANOTHER")


@pytest.mark.parametrize("cut", [2, 1000, -30])
def test_a_truncated_object_is_refused_and_does_not_replace_a_good_copy(node, cut):
    view = mammogram()[0]
    node.receive([view])
    with Wire(node.port) as wire:
        assert wire.store(encode(view)[:-cut]) == Status.CANNOT_UNDERSTAND
        assert wire.response.ErrorComment == "the object is cut short"
        assert wire.store(encode(mammogram("next")[0])) == 0
    assert all(pydicom.dcmread(path).pixel_array.any() for path in node.files())
    assert "object refused" in [event.event for event in node.ledger.timeline(1) + node.ledger.timeline(None)]


def test_an_object_without_a_study_uid_is_refused(node):
    view = mammogram()[0]
    del view.StudyInstanceUID
    assert send(node.port, [view]) == [Status.DOES_NOT_MATCH]


@pytest.mark.filterwarnings("ignore")
def test_paths_and_queries_in_uids_stay_text(node, tmp_path):
    view = mammogram()[0]
    view.StudyInstanceUID, view.SOPInstanceUID = "../../../escaped", "../x'; DROP TABLE studies; --"
    with Wire(node.port) as wire:
        wire.begin("../../y")
        assert wire.finish(encode(view)) == 0
    node.run()
    assert node.study.uid == "../../../escaped"
    assert all(path.is_relative_to(node.spool.study(node.study.uid)) for path in tmp_path.rglob("*.dcm"))
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_an_object_past_the_limit_is_refused_and_leaves_nothing(start):
    node = start(limits={"object_gib": 1 / 1024})
    header = encode(mammogram()[0])
    assert store(node, header + bytes(2**21)) == Status.TOO_LARGE
    bomb = zlib.compress(header + bytes(2**26), wbits=-15)
    assert store(node, bomb, DEFLATED) == Status.TOO_LARGE
    assert (node.files(), list(node.spool.incoming.iterdir())) == ([], [])


def test_an_image_with_a_header_past_the_limit_is_refused(start):
    node, view = start(limits={"header_mib": 1}), mammogram()[0]
    view.add_new(0x00091001, "OB", bytes(2**21))
    assert send(node.port, [view]) == [Status.TOO_LARGE]


def test_sequences_nested_without_end_are_refused(node):
    opening = struct.pack("<HH2s2xLHHL", 8, 0x1140, b"SQ", 2**32 - 1, 0xFFFE, 0xE000, 2**32 - 1)
    assert store(node, opening * 100_000) == Status.CANNOT_UNDERSTAND


def test_a_study_past_the_limit_is_refused_but_its_objects_may_come_again(start):
    node, views = start(limits={"study_objects": 3}), mammogram()
    assert send(node.port, [*views, views[0]]) == [0, 0, 0, Status.STUDY_TOO_LARGE, 0]
    assert len(node.files()) == 3


def test_a_nearly_full_disk_is_out_of_resources_until_there_is_room(node, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Spool, "free_bytes", 2**30)
        assert send(node.port, mammogram()[:1]) == [Status.OUT_OF_RESOURCES]
    node.receive(mammogram())


def test_associations_past_the_limit_get_a_transient_rejection(start):
    node = start(limits={"associations": 2})
    with Wire(node.port), Wire(node.port), pytest.raises(ConnectionRefusedError) as refusal:
        Wire(node.port)
    assert refusal.value.args[0] == 2
    wait_for(lambda: send(node.port, mammogram()) == [0] * 4)


def test_port_probes_take_no_senders_place(start):
    node = start(limits={"associations": 2})
    for _ in range(2):
        with socket.create_connection(("127.0.0.1", node.port), timeout=120) as probe:
            probe.shutdown(socket.SHUT_WR)
            assert not probe.recv(1)
    node.receive(mammogram())


@pytest.mark.parametrize("where", ["before the request", "in the request", "between objects", "in a PDU"])
def test_a_sender_that_stalls_loses_its_place(start, where):
    node = start(limits={"associations": 1, "stall_s": 0.5})
    if where.endswith("request"):
        connection = socket.create_connection(("127.0.0.1", node.port), timeout=120)
        connection.sendall(b"\1\0\0\0\1\0" if where == "in the request" else b"")
    else:
        wire = Wire(node.port)
        connection = wire.socket
        if where == "in a PDU":
            with suppress(ConnectionError):  # on a slow machine it has been hung up on already
                wire.begin()
                connection.sendall(struct.pack(">BxLLBB", 4, 1006, 1002, 1, 0) + bytes(10))
    assert is_closed(connection)
    wait_for(lambda: send(node.port, mammogram()) == [0] * 4)
    node.wait_for_transfers(0)


@pytest.mark.parametrize("opening", [b"GET / HTTP/1.1\r\n\r\n", b"\1\0\xff\xff\xff\xff", b"\4\0\0\0\0\2\0\0"])
def test_what_is_not_dicom_is_hung_up_on(node, opening):
    connection = socket.create_connection(("127.0.0.1", node.port), timeout=120)
    connection.sendall(opening)
    assert is_closed(connection)
    node.receive(mammogram())


def test_only_listed_peers_may_send(start):
    node = start(
        peers=[{"ae_title": "PACS", "address": "127.0.0.0/8"}, {"ae_title": "FAR", "address": "192.0.2.1"}]
    )
    assert [send(node.port, mammogram()[:1], calling) for calling in ("PACS", "FAR", "ANY")] == [
        [0],
        [None],
        [None],
    ]
    node.crash()
    node = start(peers=[{"ae_title": "PACS", "address": "192.0.2.1"}])
    assert send(node.port, mammogram()[:1], "PACS") == [None]


@pytest.mark.filterwarnings("ignore")
def test_mutated_headers_get_a_status_and_every_study_a_final_state(node):
    door = Intake(node.settings, node.spool, node.ledger)
    encoded = {syntax: encode(mammogram()[0], syntax) for syntax in (EXPLICIT, IMPLICIT)}
    header_bytes = len(encoded[EXPLICIT]) - len(mammogram()[0].PixelData)
    statuses = set()

    @settings(max_examples=300)
    @given(
        st.sampled_from(list(encoded)),
        st.lists(
            st.tuples(st.integers(0, header_bytes), st.binary(min_size=1, max_size=4)), min_size=1, max_size=4
        ),
    )
    def fuzz(syntax, edits):
        mutated = bytearray(encoded[syntax])
        for place, replacement in edits:
            mutated[place : place + len(replacement)] = replacement
        with Transfer(door, "FUZZ", MAMMOGRAM, "1.2.3", syntax) as transfer:
            transfer.write(mutated)
            statuses.add(transfer.finish()[0])

    fuzz()
    assert {Status.SUCCESS, Status.CANNOT_UNDERSTAND} <= statuses <= set(Status) - {Status.OUT_OF_RESOURCES}
    wait_for(lambda: node.run() or not any(node.ledger.counts()[state] for state in BUSY))
    assert not list(node.spool.incoming.iterdir())
