"""Whether a finished job says anything new, and so becomes the study's next generation of results."""

import time
from collections.abc import Sequence
from typing import Any

from engine.triage import NOT_A_BREAST_STUDY
from node.jobs import Manifest, Outcome, digest
from node.ledger import Ledger, Result, State, StudyRecord, progress
from node.logs import log
from node.peers import Destination
from node.retention import lost_images


def conclude(
    ledger: Ledger,
    study: StudyRecord,
    manifest: Manifest,
    outcome: Outcome,
    destinations: Sequence[Destination],
) -> None:
    assessment, hashes = outcome.assessment, manifest.study.hashes
    result = Result(
        generation=manifest.generation,
        created_at=time.time(),
        assessment=outcome.model_dump(mode="json")["assessment"],
        basis=digest(sorted(assessment.used), outcome.patient, manifest.clinical, assessment.reason_code),
        content=digest({uid: hashes.get(uid) for uid in assessment.used}),
    )
    # A failure leaves no fingerprint, so that sending the study again is another try.
    seen = {"inputs": "" if manifest.give_up else manifest.inputs, "clinical": digest(manifest.clinical)}
    earlier = ledger.result(study.id)
    unrelated = assessment.modality is None and not manifest.give_up
    if unrelated and earlier and lost_images(ledger, study, since=earlier.created_at):
        progress.keep_result(ledger, study, "what arrived later is no mammogram or breast MRI")
    elif unrelated:
        progress.close(ledger, study, State.IGNORED, NOT_A_BREAST_STUDY)
    elif earlier and _says_the_same(result, earlier, by_request=not study.inputs):
        why = "the images used and the patient's details are the same"
        progress.keep_result(ledger, study, why, result.assessment["shadow"], **seen)
        log.info("study unchanged", study=study.id)
    elif progress.accept(ledger, study, result, destinations, **seen):
        log.info(
            f"study {result.state}",
            study=study.id,
            generation=result.generation,
            reason=assessment.reason_code,
        )


def _says_the_same(new: Result, earlier: Result, by_request: bool) -> bool:
    """An image may come again with other bytes, recompressed or corrected; then only the numbers can tell."""
    same_bytes = new.content == earlier.content and not by_request
    return new.basis == earlier.basis and (same_bytes or _numbers(new) == _numbers(earlier))


def _numbers(result: Result) -> dict[str, Any]:
    return {
        key: value for key, value in result.assessment.items() if key not in ("results", "left_out", "shadow")
    }
