"""Expands ranges of rows without a loop."""

import numpy as np


def expand_ranges(lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each item's range index and offset, for concatenated ranges of these `lengths`."""
    range_indices = np.repeat(np.arange(len(lengths)), lengths)
    return range_indices, np.arange(len(range_indices)) - (np.cumsum(lengths) - lengths)[
        range_indices
    ]
