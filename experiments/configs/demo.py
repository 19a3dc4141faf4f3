"""Synthetic weekly sales, with notes that announce a level shift five weeks before it.

Run `python -m experiments.run --config=configs/demo.py`. It needs no data file, and takes under a
minute on 2 cores. SpecTF+ should have well under half the error of SpecTF and of the last value.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("synthetic_demo", "synthetic", (8,))
    config.update(model="spectf,spectf_plus", seeds=(0,), verdict=True)
    return config
