"""Progress bars for long-running loops."""

import contextlib
import contextvars
from collections.abc import Iterable, Iterator
from typing import TypeVar

import tqdm

_Item = TypeVar("_Item")
PROGRESS_DELAY_SECONDS = 5
_is_enabled = contextvars.ContextVar("is_progress_enabled", default=False)


@contextlib.contextmanager
def show_progress(is_enabled: bool) -> Iterator[None]:
    """Enables or disables progress bars within the block, according to `is_enabled`."""
    token = _is_enabled.set(is_enabled)
    try:
        yield
    finally:
        _is_enabled.reset(token)


def track_progress(items: Iterable[_Item], total: int, description: str) -> Iterable[_Item]:
    """Returns `items`, wrapped in a delayed bar of `total` steps if bars are enabled."""
    if not _is_enabled.get():
        return items
    return tqdm.tqdm(
        items, description, total, leave=False, delay=PROGRESS_DELAY_SECONDS, unit="batch"
    )
