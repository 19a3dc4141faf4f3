"""Saves Chronos-2's float32 quantiles: `python quantiles.py CONTEXT.npy HORIZON OUTPUT.npy`.

The context has the shape (groups, rows, steps), and the output (groups, rows, horizon, levels).
"""

import sys

import numpy as np
from loading import load_chronos

if __name__ == "__main__":
    quantiles = load_chronos().predict(np.load(sys.argv[1]), prediction_length=int(sys.argv[2]))
    np.save(sys.argv[3], np.stack([group.numpy() for group in quantiles]).swapaxes(2, 3))
    print(sys.argv[3])
