"""TGTSF's synthetic sine wave, whose texts announce changes of period.

Run `python -m experiments.run --config=configs/tgtsf.py`.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    return base.build_config("tgtsf", "tgtsf/toydata_with_text.csv", (14, 28))
