"""Monthly US retail broiler prices.

Run `python -m experiments.run --config=configs/agriculture.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("agriculture", "tats/Agriculture.csv", base.MONTHLY)
    return base.apply_tuned_settings(
        config, prior_weight=0.7, dim=8, text_dim=16, learning_rate=0.0003, text_learning_rate=0.001
    )
