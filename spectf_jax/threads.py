"""Runs batches concurrently, since one batch seldom saturates the cores or an accelerator."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Batch = TypeVar("_Batch")
_Result = TypeVar("_Result")


def map_in_threads(
    function: Callable[[_Batch], _Result], batches: Iterable[_Batch], max_workers: int
) -> Iterator[_Result]:
    """Yields `function(batch)` for each of `batches` in order, on up to `max_workers` threads."""
    batches = list(batches)
    if len(batches) == 1:
        yield function(batches[0])
        return
    with ThreadPoolExecutor(min(os.cpu_count() or 1, max_workers)) as pool:
        yield from pool.map(function, batches)
