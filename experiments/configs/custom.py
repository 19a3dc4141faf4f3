"""Your own table, under the benchmark's protocol.

Run `python -m experiments.run --config=configs/custom.py --config.data.series=FILE`.
docs/experiments.md lists the settings that name its columns.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("custom", "", (12,))
    config.update(model="spectf_plus,seasonal_naive", seeds=(0,))
    return config
