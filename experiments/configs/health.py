"""The weekly US share of influenza-like illness.

Run `python -m experiments.run --config=configs/health.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("health", "tats/Health.csv", base.WEEKLY)
    config.data.duplicates = "consecutive"  # Five dates at New Year each label two weeks.
    return base.apply_tuned_settings(
        config,
        prior_weight=0.7,
        prior_season=52,
        prior_cycles=2,
        dim=8,
        text_dim=16,
        learning_rate=0.003,
        text_learning_rate=1e-05,
    )
