"""Hands ready studies to workers and takes their results. It is the only thing that tries again."""

import secrets
import sqlite3
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from engine.files import sync, write_durably
from engine.terms import Modality
from node.broker import Broker, BrokerDown
from node.generations import conclude
from node.jobs import Job, Manifest
from node.ledger import State, StudyRecord, progress
from node.logs import describe, log
from node.planner import Planner
from node.spool import is_disk_full

_LOST_AFTER_S = 5
_BROKER_PAUSE_S = 1


@dataclass
class _Watch:
    """Timed by this machine's clock alone, since a worker's may differ."""

    beat: int | None = None  # the claim's modification time, as last seen
    since: float = field(default_factory=time.monotonic)
    sent: bool = False


class Dispatcher:
    """One for each queue, so that an MRI never delays a mammogram."""

    def __init__(self, queue: Modality, planner: Planner, broker: Broker) -> None:
        self._queue, self._planner, self._broker = queue, planner, broker
        self._settings, self._spool, self._ledger = planner.settings, planner.spool, planner.ledger
        self._watches: dict[str, _Watch] = {}
        self._broker_failed_at: float | None = None

    def step(self) -> bool:
        out = progress.assessing(self._ledger, self._queue)
        self._watches = {study.job: self._watches.get(study.job, _Watch()) for study in out if study.job}
        ended = sum(self._follow(study) for study in out)
        return self._start_more(len(out) - ended)

    def recall(self, *, crashed: bool) -> None:
        """Take back every unfinished job. One that was running when the node crashed may be the cause."""
        for study in progress.assessing(self._ledger, self._queue):
            job = self._job(study)
            if job.outcome_file.exists():
                self._collect(study, job)
            elif crashed and job.claim.exists():
                self._fail(study, "the node stopped while a worker had it")
            else:
                progress.move(self._ledger, study, state=State.QUEUED, job=None)
                job.remove()

    def _job(self, study: StudyRecord) -> Job:
        return Job(self._spool.study(study.uid) / f"job-{study.job}")

    def _start_more(self, out: int) -> bool:
        """Keep one job more than there are workers, so that the order stays the ledger's to decide."""
        if not progress.next_queued(self._ledger, self._queue, 1):
            return False
        room = 1 + max(1, sum(self._queue in worker.queues for worker in self._spool.workers())) - out
        if room <= 0:
            return False
        # Some may be waiting for their priors, and are passed over.
        return any(self._start(study) for study in progress.next_queued(self._ledger, self._queue, 16))

    def _start(self, study: StudyRecord) -> bool:
        if not self._planner.is_prepared(study):
            return False
        try:
            if manifest := self._planner.plan(study):
                self._write_job(study, manifest)
        except Exception as error:
            if isinstance(error, sqlite3.Error) or is_disk_full(error):  # no fault of the study's
                raise
            self._fail(study, describe(error))  # or this one study would block the queue
        return True

    def _write_job(self, study: StudyRecord, manifest: Manifest) -> None:
        self._remove_old_jobs(study)
        token = secrets.token_hex(6)
        job = Job(self._spool.study(study.uid) / f"job-{token}")
        job.folder.mkdir(mode=0o700)
        write_durably(job.manifest_file, manifest.model_dump_json().encode())
        sync(job.folder.parent)
        progress.move(self._ledger, study, state=State.ASSESSING, job=token, reason="")

    def _remove_old_jobs(self, study: StudyRecord) -> None:
        result = self._ledger.result(study.id)
        current = {Path(file["path"]).parents[1].name for file in result.files} if result else set()
        for folder in self._spool.study(study.uid).glob("job-*"):
            if folder.name not in current:
                Job(folder).remove()

    def _follow(self, study: StudyRecord) -> bool:
        """Returns whether its job has ended."""
        job, watch = self._job(study), self._watches[study.job or ""]
        beat = None
        with suppress(FileNotFoundError):
            beat = job.claim.stat().st_mtime_ns
        if beat != watch.beat:
            watch.beat, watch.since = beat, time.monotonic()
        if job.outcome_file.exists():
            self._collect(study, job)
        elif job.error_file.exists():
            self._fail(study, job.error_file.read_text())
        elif not job.manifest_file.exists():
            self._fail(study, "its job is gone from the spool")
        elif beat and time.monotonic() - watch.since > self._settings.workers.silence_s:
            self._fail(study, "its worker fell silent")
        else:
            if not beat:
                self._offer(job, watch)
            return False
        return True

    def _offer(self, job: Job, watch: _Watch) -> None:
        """Send it, and again whenever it is neither claimed nor in the broker. Only one claim can succeed."""
        now = time.monotonic()
        if watch.sent and now - watch.since < min(_LOST_AFTER_S, self._settings.workers.silence_s):
            return
        if self._broker_failed_at and now - self._broker_failed_at < _BROKER_PAUSE_S:
            return
        try:
            if not watch.sent or self._broker.waiting(self._queue) < self._unclaimed_count():
                self._broker.send(self._queue, self._spool.relative(job.folder))
        except BrokerDown as error:
            if not self._broker_failed_at:
                log.error("broker down", queue=self._queue, error=str(error))
            self._broker_failed_at = now
        else:
            watch.sent, watch.since, self._broker_failed_at = True, now, None

    def _unclaimed_count(self) -> int:
        return sum(not watch.beat for watch in self._watches.values())

    def _collect(self, study: StudyRecord, job: Job) -> None:
        try:
            manifest, outcome = job.manifest(), job.outcome()
        except (FileNotFoundError, ValueError) as error:
            self._fail(study, describe(error))
        else:
            conclude(self._ledger, study, manifest, outcome, self._settings.destinations)

    def _fail(self, study: StudyRecord, why: str) -> None:
        """After its attempts a study has as many more to get an SR that says so."""
        failures = study.failures + 1
        log.error("attempt failed", study=study.id, attempt=failures, error=why)
        if failures < 2 * self._settings.workers.attempts:
            progress.move(
                self._ledger, study, "attempt failed", why, state=State.QUEUED, job=None, failures=failures
            )
        else:
            progress.close(
                self._ledger, study, State.FAILED, f"Not even a report of the failure could be made: {why}"
            )
        self._job(study).remove()
