"""The error and warning types that users see, and formatting for their messages."""

import contextlib
import functools
import logging
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any, NoReturn


class InputError(ValueError):
    """A file, option or saved model is invalid. The message names the cause and the fix."""


class WriteError(OSError):
    """A file could not be written. The message names the path, the cause and the fix."""


class DataWarning(str):
    """A message about the data that is logged at WARNING level rather than at INFO level."""


def format_option(name: str) -> str:
    """Returns the option `name` as both a command-line flag and a Python keyword argument."""
    return f"--{name.replace('_', '-')} ({name}= in Python)"


def format_count(count: int, singular: str, plural: str | None = None) -> str:
    """Returns `count` followed by `singular` or `plural`, which defaults to `singular` + "s"."""
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


@contextlib.contextmanager
def exit_on_error() -> Iterator[None]:
    """Exits with a one-line message on `InputError`, `OSError` or `KeyboardInterrupt`."""
    _filter_orbax_tracebacks()
    try:
        yield
    except (InputError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        _exit_interrupted()


@contextlib.contextmanager
def exit_on_interrupt() -> Iterator[None]:
    """Exits on SIGINT without raising `KeyboardInterrupt`. For an entry point's imports.

    An extension module that is being imported may swallow that exception or replace it.
    """
    previous_handler = signal.getsignal(signal.SIGINT)
    if previous_handler is signal.default_int_handler:
        signal.signal(signal.SIGINT, _exit_interrupted)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, previous_handler)


@functools.cache
def _filter_orbax_tracebacks() -> None:
    """Hides what Orbax's threads print after a failed write, which is also raised to the caller.

    Each thread logs the exception, and each pending write calls back into a closed event loop.
    """
    report_unraisable = sys.unraisablehook

    def filter_unraisable(arguments: Any) -> None:
        if str(arguments.exc_value) != "Event loop is closed":
            report_unraisable(arguments)

    sys.unraisablehook = filter_unraisable
    orbax_thread = "_SignalingThread.run() raised"
    logging.getLogger("absl").addFilter(lambda record: orbax_thread not in str(record.msg))


def _exit_interrupted(*_: object) -> NoReturn:
    print("Interrupted.", file=sys.stderr, flush=True)
    # Skips joining threads, which may be fitting. File writes are atomic, so this is safe.
    os._exit(130)
