"""Monthly US disaster grants.

Run `python -m experiments.run --config=configs/security.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("security", "tats/Security.csv", base.MONTHLY)
    return base.apply_tuned_settings(
        config, prior_weight=0.7, prior_season=12, prior_cycles=7, dim=4, text_dim=8
    )
