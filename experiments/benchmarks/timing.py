"""Timers for the benchmarks."""

import os
import subprocess
import sys
import timeit
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

# A process inherits its parent's peak memory, so a small intermediate process measures it.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print("", time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


class ProcessCost(NamedTuple):
    """A process's wall time, its peak memory and what it printed."""

    seconds: float
    gibibytes: float
    output: str


def time_call(function: Callable[[], Any], call_count: int) -> float:
    """Returns the best of five timings of `call_count` calls, after one that compiles."""
    jax.block_until_ready(function())
    return (
        min(timeit.repeat(lambda: jax.block_until_ready(function()), number=call_count))
        / call_count
    )


def measure_process(command: Sequence[object], **variables: str) -> ProcessCost:
    """Runs a command that must succeed. Memory is read as Linux reports it."""
    arguments = [sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT, *map(str, command)]
    process = subprocess.run(
        arguments, stdout=subprocess.PIPE, text=True, env=os.environ | variables, check=True
    )
    output, seconds, kibibytes = process.stdout.rsplit(" ", 2)
    return ProcessCost(float(seconds), int(kibibytes) / 1024**2, output)
