"""The monthly US unemployment rate.

Run `python -m experiments.run --config=configs/social_good.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("social_good", "tats/SocialGood.csv", base.MONTHLY)
    return base.apply_tuned_settings(config, prior_weight=0.5, learning_rate=0.003)
