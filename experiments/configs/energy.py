"""Weekly US petrol prices.

Run `python -m experiments.run --config=configs/energy.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("energy", "tats/Energy.csv", base.WEEKLY)
    return base.apply_tuned_settings(
        config, prior_weight=0.7, dim=4, text_dim=8, learning_rate=0.0003, text_learning_rate=1e-05
    )
