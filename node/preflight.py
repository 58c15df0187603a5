"""A worker whose device or precision cannot be used would fail every study it took, so it must not start."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from engine.bundle import Bundle, Kind
from engine.options import Options
from engine.terms import Modality

_KINDS = {Modality.MAMMOGRAPHY: Kind.TEXTURE, Modality.MRI: Kind.MRI}


def check_workers(workers: Iterable[tuple[Modality, str]], models: Sequence[Path], options: Options) -> None:
    """Raises InputError. Another process finds out, so that this one holds neither torch nor a GPU."""
    trials = [
        (bundles_for([queue], models), own)
        for queue, device in workers
        if (own := on_device(options, device)).half_precision or own.device not in ("auto", "cpu")
    ]
    if trials:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            for trial in trials:
                pool.submit(_load, *trial).result()


def on_device(options: Options, device: str) -> Options:
    """A worker's "auto" is the site's device."""
    return options if device == "auto" else options.model_copy(update={"device": device})


def bundles_for(queues: Iterable[str], models: Iterable[Path]) -> list[Bundle]:
    kinds = {_KINDS[Modality(queue)] for queue in queues}
    return [bundle for bundle in map(Bundle.open, models) if bundle.card.kind in kinds]


def _load(bundles: Sequence[Bundle], options: Options) -> None:
    from engine.devices import choose_device
    from engine.models import load_model

    choose_device(options.device)
    for bundle in bundles:
        load_model(bundle, options)
