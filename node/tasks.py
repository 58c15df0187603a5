"""What a worker does with a job. Any of it may run twice, or die halfway."""

import json
import os
import secrets
import shutil
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import lru_cache
from importlib import import_module
from pathlib import Path

from engine.errors import InputError, Reason, Refusal
from engine.files import sync, write_durably
from engine.options import Options
from engine.pipeline import Assessor, refuse
from engine.study import text
from engine.terms import Modality
from engine.triage import sources_of
from node.jobs import Job, Manifest, Outcome, digest
from node.logs import describe, log
from node.preflight import bundles_for, on_device
from node.spool import HEARTBEAT_S, Spool, Worker, is_disk_full

_GAVE_UP = "The analysis of this study failed again and again. Please tell the PACS administrator."
_DETAILS = ("AccessionNumber", "IssuerOfPatientID", "StudyDate")


class Runner:
    def __init__(self, data: Path, queues: Sequence[str], device: str = "auto") -> None:
        self._spool, self._device = Spool(data), device
        self._self = Worker(
            name=f"{socket.gethostname()}:{os.getpid()}", queues=list(queues), device=device, busy=False
        )
        self._heartbeat = self._spool.heartbeats / f"{secrets.token_hex(6)}.json"
        self._job: Job | None = None
        self._said: Worker | None = None

    def start(self) -> None:
        """Load what the first job would wait for, and begin the heartbeat."""
        import_module("engine.reports.results")
        if Modality.MRI in self._self.queues:
            import_module("engine.mri.measure")
        with suppress(InputError):  # the node may be replacing its bundles
            if bundles_for(self._self.queues, self._spool.models.iterdir()):
                import_module("torch")
        threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
        log.info("worker ready", worker=self._self.name, queues=self._self.queues, device=self._device)

    def _beat(self) -> None:
        while True:
            job = self._job
            with suppress(OSError):  # the dispatcher may have withdrawn the job
                if job:
                    os.utime(job.claim)
            with suppress(OSError):
                self._report(replace(self._self, busy=bool(job)))
            time.sleep(HEARTBEAT_S)

    def _report(self, worker: Worker) -> None:
        if worker != self._said or not self._heartbeat.exists():
            draft = self._heartbeat.with_suffix(".draft")
            draft.write_text(json.dumps(asdict(worker)))
            draft.replace(self._heartbeat)
            self._said = worker
        os.utime(self._heartbeat)

    def run(self, name: str) -> None:
        job = Job(self._spool.root / name)
        try:
            if not job.folder.resolve().is_relative_to(self._spool.studies.resolve()):
                return
            job.claim.touch(exist_ok=False)
        except OSError:  # another worker has it, or it has been withdrawn
            return
        self._job, start = job, time.monotonic()
        draft = job.folder / "draft"
        try:
            draft.mkdir()
            self._assess(job, job.manifest(), draft)
            draft.rename(job.outcome_file.parent)
            sync(job.folder)
            seconds = round(time.monotonic() - start, 2)
            log.info("job done", worker=self._self.name, job=job.folder.name, seconds=seconds)
        except Exception as error:  # a MemoryError too, which would otherwise end the whole worker
            shutil.rmtree(draft, ignore_errors=True)
            with suppress(OSError):
                if is_disk_full(error):
                    job.claim.unlink()  # no fault of the study's: the job will be sent again as it is
                else:
                    write_durably(job.error_file, describe(error).encode())
        finally:
            self._job = None
            if not job.manifest_file.exists():  # withdrawn or erased meanwhile; writing made its folders anew
                job.remove()
                with suppress(OSError):
                    job.folder.parent.rmdir()

    def _assess(self, job: Job, manifest: Manifest, draft: Path) -> None:
        study = manifest.study.read(self._spool)
        if manifest.give_up:
            assessment = refuse(
                study, Refusal(Reason.FAILED, _GAVE_UP), manifest.options, draft, manifest.edition
            )
        else:
            models = tuple(self._spool.models / name for name in manifest.models)
            assessment = _assessor(models, on_device(manifest.options, self._device)).assess(
                study,
                clinical=manifest.clinical,
                prior=manifest.prior.read(self._spool) if manifest.prior else None,
                out=draft,
                edition=manifest.edition,
            )
        published = Path(self._spool.relative(job.outcome_file.parent))
        for file in assessment.results:
            sync(file.path)
        results = tuple(replace(file, path=published / file.path.name) for file in assessment.results)
        source = sources_of(study)
        outcome = Outcome(
            assessment=replace(assessment, results=results),
            patient=digest(source.patient, [text(source.header, keyword) for keyword in _DETAILS]),
        )
        write_durably(draft / job.outcome_file.name, outcome.model_dump_json().encode())


@lru_cache(maxsize=1)
def _assessor(models: tuple[Path, ...], options: Options) -> Assessor:
    return Assessor(models, options)
