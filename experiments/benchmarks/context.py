"""The settings and subprocess helpers of a benchmark."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from experiments import peers
from experiments.benchmarks import timing

Measurements = Iterator[tuple[str, float]]
CONTEXT_LENGTHS = (60, 260, 2048)


def compare_times(label: str, seconds: float, peer_seconds: Mapping[str, float]) -> Measurements:
    """Yields `seconds`, and each peer's time and its ratio to `seconds`."""
    yield f"{label}, spectf_jax", seconds
    for peer, baseline in peer_seconds.items():
        yield f"{label}, {peer}", baseline
        yield f"{label}, times faster than {peer}", baseline / seconds


class BenchmarkContext(NamedTuple):
    """The settings of one benchmark.

    Attributes:
        directory: An empty directory.
        peer_python: An interpreter that has the peers, or None.
        toy: Whether to use 1% of the series.
        random_weights: Whether the pretrained models have random weights.
        context_lengths: The series lengths that `predict` times.
    """

    directory: Path
    peer_python: str | None
    toy: bool = False
    random_weights: bool = False
    context_lengths: tuple[int, ...] = CONTEXT_LENGTHS

    def scale_count(self, count: int) -> int:
        """Returns `count`, or 1% of it if `toy` is set."""
        return max(count // 100, 2) if self.toy else count

    def run_spectf(self, *arguments: object) -> timing.ProcessCost:
        """Runs `spectf` with `directory` as its cache, and returns its time and memory."""
        command = [sys.executable, "-m", "spectf_jax", *arguments, "--quiet"]
        return timing.measure_process(command, SPECTF_CACHE_DIR=str(self.directory))

    def run_peer(self, script: str, *arguments: object) -> str:
        """Runs a script of `experiments.peers`, and returns the last line that it printed."""
        command = [self.peer_python, Path(peers.__file__).with_name(script), *arguments]
        return timing.measure_process(command).output.splitlines()[-1]

    def time_peer(self, script: str, *arguments: object) -> float:
        """Runs a script of `experiments.peers`, and returns the seconds that it printed."""
        return float(self.run_peer(script, *arguments))
