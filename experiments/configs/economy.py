"""The monthly US trade balance, in date order.

Run `python -m experiments.run --config=configs/economy.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("economy", "tats/Economy.csv", base.MONTHLY)
    return base.apply_tuned_settings(config, prior_weight=0.7)
