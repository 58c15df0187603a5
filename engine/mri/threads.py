"""Work on several volumes at once. NumPy, SciPy and SimpleITK let other threads run while they compute."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import SimpleITK as sitk

_MOST_THREADS = 4  # each holds copies of its volume


def in_threads[T, R](work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """As `map`, on the threads that this process's SimpleITK may use."""
    threads = min(_MOST_THREADS, sitk.ProcessObject.GetGlobalDefaultNumberOfThreads())
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))
