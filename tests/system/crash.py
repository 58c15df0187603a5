"""Sends studies to a node while its parts, its Redis and its PACS are killed at random."""

import os
import random
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from tests.node.senders import copy_of, evidence_of, is_report, predecessors_of, send
from tests.system.programs import BUSY, Network, Orthanc, Redis, Serve, wait_for
from training.phantoms.mammography import mammogram

VICTIMS = ("node", "listener", "worker", "pool", "redis", "pacs")
_CONFIG = '[assessment.reports]\nkinds = ["report", "regions"]\n[workers]\nmri = []\nsilence_s = 6'
_QUIET_S = 4
_LATE_SHARE = 0.1
_LEAD = 40  # how far sending may run ahead, so that kills meet studies at every stage


@dataclass
class Tally:
    kills: int
    late: int  # studies whose last image was held back until they had results
    superseded: int = 0
    lost: int = 0  # no current report made from all its images, or only part of a set
    doubled: int = 0  # several current reports, an earlier one though no image came late, or a stray object


def run(folder, seed, count, rounds):
    """Each round kills every kind of victim once."""
    rng, views = random.Random(seed), mammogram(1, spacing_mm=3)
    studies = [copy_of(views, seed, number) for number in range(count)]
    late = {study[0].StudyInstanceUID: study[-1] for study in rng.sample(studies, round(_LATE_SHARE * count))}
    victims = rng.sample(VICTIMS * rounds, len(VICTIMS) * rounds)
    with (
        Network(),
        Redis(folder / "redis") as redis,
        Orthanc(folder / "pacs") as pacs,
        Serve(
            folder / "node",
            "--broker",
            redis.url,
            "--send-to",
            pacs.address,
            config=_CONFIG,
            quiet_s=_QUIET_S,
        ) as node,
        ThreadPoolExecutor(1) as pool,
    ):
        sending = pool.submit(_send_all, node, studies, dict(late))
        for victim, moment in zip(victims, sorted(rng.uniform(0, 1.9 * count) for _ in victims), strict=True):
            wait_for(lambda moment=moment: sending.done() or _progress(node) >= moment, "progress")
            time.sleep(rng.uniform(0, 0.2))
            _kill(victim, {"node": node, "redis": redis, "pacs": pacs}, rng)
        sending.result()
        node.wait_until_done(count)
        for identity in (
            views[0].PatientName,
            views[0].PatientBirthDate,
            *(one[0].PatientID for one in studies),
        ):
            assert str(identity) not in node.log + redis.log
        return _audit(pacs.datasets(), studies, late, Tally(len(victims), len(late)))


def _progress(node):
    """Each study counts once on arriving and once on getting results."""
    return sum(1 + bool(study.generation) for study in node.studies())


def _send_all(node, studies, late):
    def send_late():
        finished = {study.uid for study in node.studies() if study.state not in BUSY}
        for uid in finished & late.keys():
            _send_until_acknowledged(node.port, [late.pop(uid)])
        time.sleep(0.5)
        return len(finished)

    finished = 0
    for number, study in enumerate(studies):
        if number - finished >= _LEAD:
            finished = wait_for(
                lambda number=number: (done := send_late()) > number - _LEAD and done, "results"
            )
        _send_until_acknowledged(node.port, study[:-1] if study[0].StudyInstanceUID in late else study)
    wait_for(lambda: send_late() and not late, "the last results")


def _send_until_acknowledged(port, images):
    """As a modality does: an image that was acknowledged is never sent again."""
    left = list(images)

    def attempt():
        statuses = send(port, left)
        left[:] = [image for image, status in zip(left, statuses, strict=True) if status != 0]
        return not left

    wait_for(attempt, "the node to take a study")


def _kill(victim, programs, rng):
    if program := programs.get(victim):
        program.kill()
        time.sleep(rng.uniform(0, 1.5))
        program.start()
    else:  # the node starts these again by itself
        os.kill(wait_for(lambda: programs["node"].process_of(victim), f"a {victim}"), signal.SIGKILL)


def _audit(stored, studies, late, tally):
    reports, outlines = defaultdict(list), defaultdict(list)
    for result in stored:
        (reports if is_report(result) else outlines)[result.StudyInstanceUID].append(result)
    for study in studies:
        uid = study[0].StudyInstanceUID
        named = set().union(*map(predecessors_of, reports[uid]))
        current = [report for report in reports[uid] if report.SOPInstanceUID not in named]
        sources = list(map(evidence_of, current))
        tally.superseded += len(reports[uid]) - len(current)
        strays = len(outlines[uid]) - len(reports[uid])
        tally.lost += {view.SOPInstanceUID for view in study} not in sources or strays < 0
        tally.doubled += len(current) > 1 or len(reports[uid]) > 1 + (uid in late) or strays > 0
    return tally
