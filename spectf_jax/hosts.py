"""The hosts that share one job through `jax.distributed`."""

from typing import NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils


class Hosts(NamedTuple):
    """This process's `rank` in a group of `size` processes. The default is a single process."""

    rank: int = 0
    size: int = 1

    @classmethod
    def from_runtime(cls) -> "Hosts":
        """Returns the group of all JAX processes, which must make the same calls in order."""
        return cls(jax.process_index(), jax.process_count())

    def gather_arrays(self, array: np.ndarray) -> np.ndarray:
        """Returns every host's `array`, stacked by rank along a new first axis."""
        return array[None] if self.size == 1 else multihost_utils.process_allgather(array)


SINGLE_HOST = Hosts()
