"""Monthly US precipitation.

Run `python -m experiments.run --config=configs/climate.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("climate", "tats/Climate.csv", base.MONTHLY)
    return base.apply_tuned_settings(
        config, prior_weight=0.7, prior_season=12, prior_cycles=7, text_learning_rate=1e-05
    )
