"""A worker on a device that does not exist would fail every study it took, so it must not start."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

from node.settings import Settings


def check_devices(settings: Settings, *devices: str) -> None:
    """Raises InputError. Another process finds out, so that this one holds neither torch nor a GPU."""
    named = {settings.assessment.device if device == "auto" else device for device in devices}
    if doubtful := sorted(named - {"auto", "cpu"}):
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            list(pool.map(_try, doubtful))


def _try(name: str) -> None:
    from engine.devices import choose_device

    choose_device(name)
