"""Monthly US road travel.

Run `python -m experiments.run --config=configs/traffic.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("traffic", "tats/Traffic.csv", base.MONTHLY)
    return base.apply_tuned_settings(
        config,
        prior_weight=0.7,
        prior_season=12,
        dim=8,
        text_dim=16,
        learning_rate=0.003,
        text_learning_rate=1e-05,
    )
