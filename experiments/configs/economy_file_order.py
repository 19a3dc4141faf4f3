"""Economy with its years backwards, as the file and the paper have them.

Run `python -m experiments.run --config=configs/economy_file_order.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("economy_file_order", "tats/Economy.csv", base.MONTHLY)
    config.data.file_order = True
    return base.apply_tuned_settings(
        config, prior_weight=0.5, prior_season=12, prior_cycles=2, learning_rate=0.003
    )
