"""Files and folders in, one assessment for each study out, with no node."""

import hashlib
import os
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from engine.assessment import Assessment
from engine.bundle import Bundle
from engine.clinical import ClinicalTable
from engine.errors import InputError
from engine.options import Options
from engine.pools import process_pool, usable_cores
from engine.study import StoredStudy, Study, index_studies
from engine.terms import Modality
from engine.triage import modality_of, sources_of

if TYPE_CHECKING:
    from engine.pipeline import Assessor

PathLike = Path | str
_BYTES_PER_PROCESS = 3 * 2**30  # a large MRI
_PROCESSES_PER_GPU = 4  # each holds its own copy of the networks


def assess(
    paths: PathLike | Iterable[PathLike],
    models: Iterable[PathLike] = (),
    *,
    research: bool = False,
    options: Options | None = None,
    clinical: PathLike | None = None,
    prior: PathLike | None = None,
    out: PathLike | None = None,
) -> list[Assessment]:
    """Assess every study in these files and folders, as `breastrisk assess` does.

    `models` are bundle folders, `clinical` is the site's table and `prior` holds earlier MRIs. With `out`,
    each study's DICOM results go into a folder of their own there.
    """
    options = options or Options()
    options = options.model_copy(update={"research": research or options.research})
    batch = Batch.plan(
        [paths] if isinstance(paths, PathLike) else paths, models, options, clinical, prior, out
    )
    for problem in batch.problems:
        warnings.warn(problem, stacklevel=2)
    return [batch.assess(uid) for uid in batch.studies]


@dataclass(frozen=True, kw_only=True, eq=False)
class Batch:
    studies: Mapping[str, StoredStudy]
    priors: Mapping[str, StoredStudy]
    bundles: tuple[Bundle, ...]
    options: Options
    clinical: ClinicalTable | None
    out: Path | None
    problems: tuple[str, ...]  # damaged files and faulty rows, which do not stop the rest

    @classmethod
    def plan(
        cls,
        paths: Iterable[PathLike],
        models: Iterable[PathLike],
        options: Options,
        clinical: PathLike | None,
        prior: PathLike | None,
        out: PathLike | None,
    ) -> "Batch":
        bundles = tuple(map(Bundle.open, models))
        table = ClinicalTable.read(Path(clinical)) if clinical else None
        index, priors = index_studies(paths), index_studies([prior] if prior else [])
        problems = [f"{path} is damaged: it names no study." for path in index.damaged + priors.damaged]
        if not index.studies:
            raise InputError(" ".join(["No DICOM study was found.", *problems[:3]]))
        if prior and not priors.studies:
            raise InputError(f"No DICOM study was found in {prior}.")
        problems += [f"{clinical}, {problem}." for problem in (table.problems if table else ())]
        return cls(
            studies=index.studies,
            priors=priors.studies,
            bundles=bundles,
            options=options,
            clinical=table,
            out=Path(out) if out else None,
            problems=tuple(problems),
        )

    def assess(self, uid: str) -> Assessment:
        study = self.studies[uid].read()
        table = self.clinical
        row = table.row_for(study.patient.id, study.accession_number, study.date) if table else None
        out = self.out and self.out / _folder_name(uid)
        return self._assessor.assess(study, clinical=row, prior=self._prior_of(study), out=out)

    def run(self) -> Iterator[tuple[str, Assessment | Exception]]:
        """Each study's answer, in order, on every core. One study's failure does not stop the others."""
        processes = self._processes()
        if processes == 1:
            yield from ((uid, self._attempt(uid)) for uid in self.studies)
            return
        with process_pool(processes, "Assess fewer studies.", partial(_adopt, self)) as pool:
            yield from zip(self.studies, pool.map(_attempt_in_process, self.studies), strict=True)

    def _processes(self) -> int:
        memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        processes = max(1, min(len(self.studies), usable_cores(), memory_bytes // _BYTES_PER_PROCESS))
        if self.bundles and processes > _PROCESSES_PER_GPU:
            from engine.devices import choose_device

            if choose_device(self.options.device).type == "cuda":
                return _PROCESSES_PER_GPU
        return processes

    def _attempt(self, uid: str) -> Assessment | Exception:
        try:
            return self.assess(uid)
        except InputError:
            raise
        except Exception as error:
            return RuntimeError(f"{type(error).__name__}: {error}")

    @cached_property
    def _assessor(self) -> "Assessor":
        from engine.pipeline import Assessor

        return Assessor(self.bundles, self.options)

    def _prior_of(self, study: Study) -> Study | None:
        """Her latest earlier MRI; failing that any study, so that the report says why it was not compared."""
        if not self.priors or modality_of(sources_of(study)) is not Modality.MRI:
            return None

        def fitness(other: StoredStudy) -> tuple[bool, bool, date]:
            earlier = other.uid != study.uid and (other.date or date.min) <= (study.date or date.max)
            return other.patient_id == study.patient.id, earlier, other.date or date.min

        ranked = sorted(self.priors.values(), key=fitness, reverse=True)
        earlier = (other.read() for other in ranked if all(fitness(other)))
        mris = (other for other in earlier if modality_of(sources_of(other)) is Modality.MRI)
        return next(mris, None) or ranked[0].read()


def _folder_name(uid: str) -> str:
    return uid if re.fullmatch(r"[0-9][0-9.]{0,63}", uid) else hashlib.sha256(uid.encode()).hexdigest()[:32]


_batch: Batch  # of this pool process


def _adopt(batch: Batch) -> None:
    global _batch
    _batch = batch


def _attempt_in_process(uid: str) -> Assessment | Exception:
    return _batch._attempt(uid)
