"""docs/conformance.md says what the code does."""

import re
from collections import defaultdict
from itertools import permutations
from pathlib import Path

import pydicom
from pydicom.pixels import get_decoder
from pydicom.uid import UID, MRImageStorage
from pynetdicom import AllStoragePresentationContexts, build_context

import engine
from engine.options import Options
from engine.reports.options import ResultKind
from engine.triage import keeps_pixels
from node import archive
from node.delivery import dimse
from node.delivery.answers import answer_for
from node.listener.contexts import acceptable
from node.listener.intake import Status
from node.listener.server import MAXIMUM_PDU_BYTES
from node.settings import Settings
from training.phantoms import mri
from training.phantoms.identity import write
from training.phantoms.mammography import mammogram

STATEMENT = (Path(__file__).parents[2] / "docs/conformance.md").read_text()


def table(heading):
    section = STATEMENT.split(f"# {heading}\n")[1].split("\n#")[0]
    lines = [line for line in section.splitlines() if line.startswith("|")][2:]
    assert lines
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines]


def uids(heading):
    return {UID(row[1]) for row in table(heading)}


def test_every_uid_has_its_name_from_the_standard():
    named = re.findall(r"^\| (.+?) \| (1\.2\.840\.[\d.]+) \|", STATEMENT, re.MULTILINE)
    assert len(named) > 30
    assert [name for name, _ in named] == [UID(uid).name for _, uid in named]


def test_the_association_limits_are_the_defaults():
    said, limits = dict(table("Receiving")), Settings().limits
    assert said["at once"].startswith(f"{limits.associations},")
    assert said["largest PDU received"] == f"{MAXIMUM_PDU_BYTES // 2**20} MiB"
    assert said["silence before the node hangs up"] == f"{limits.stall_s:g} s"


def test_every_storage_class_is_accepted():
    assert len(acceptable(AllStoragePresentationContexts)) == len(AllStoragePresentationContexts)


def test_the_assessed_classes_keep_their_pixels_and_are_those_of_c_get():
    samples = {"mammogram": mammogram(1)[0], "MRI": mri.exam(1)[0]}
    for _, sop_class, use in table("Images that are assessed"):
        header = samples[use.split(",")[0]]
        header.SOPClassUID = sop_class
        assert keeps_pixels(header)
    assert uids("Images that are assessed") == set(archive.GET_CLASSES)


def test_syntaxes_are_chosen_by_rank_and_have_decoders():
    ranks = {UID(uid): int(rank) for _, uid, rank in table("Transfer syntaxes")}
    for offer in permutations(ranks, 2):
        [context] = acceptable([build_context(MRImageStorage, list(offer))])
        assert context.transfer_syntax[0] == min(offer, key=ranks.get)
    assert all(get_decoder(syntax).is_available for syntax in ranks)


def test_the_statuses_are_the_listeners():
    assert {int(row[0], 16) for row in table("Answers to C-STORE")} == set(Status)


def test_the_objects_and_syntaxes_sent_are_those_listed(tmp_path):
    write(mammogram(1), tmp_path)
    [found] = engine.assess(tmp_path, options=Options(reports={"kinds": ResultKind}), out=tmp_path / "out")
    kinds, syntaxes = defaultdict(set), set(dimse.SYNTAXES)
    for result in found.results:
        dataset = pydicom.dcmread(result.path)
        kinds[dataset.SOPClassUID].add(result.kind)
        syntaxes.add(dataset.file_meta.TransferSyntaxUID)
    assert kinds == {uid: set(names.split(", ")) for _, uid, names in table("Objects that are sent")}
    assert syntaxes == uids("Syntaxes that are offered")


def test_a_destinations_status_is_read_as_stated():
    for statuses, delivered in table("What a destination's status means"):
        for status in statuses.replace("x", "1").split(", "):
            assert answer_for(int(status, 16)).taken == delivered.startswith("yes")


def test_the_query_models_are_the_archives():
    assert uids("Query/Retrieve") == {archive.FIND, archive.MOVE, archive.GET}
