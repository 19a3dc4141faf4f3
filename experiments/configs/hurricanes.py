"""The wind of 80 tropical storms of 2017 and 2018, every six hours, with forecasters' advisories.

Run `python -m experiments.run --config=configs/hurricanes.py`. It downloads 0.6 MB of public-domain
data, forecasts 24 hours and runs the text ablation. See docs/experiments.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base
from spectf_jax.text.encoder import MULTILINGUAL


def get_config() -> ConfigDict:
    config = base.build_config("hurricanes", "hurricanes", (4,))
    config.update(model="spectf_plus", seeds=(0,), verdict=True)
    config.encoder.name = MULTILINGUAL.name
    # A storm lasts about 21 steps, so each is in one split and is scored from its first step.
    config.data.update(split_by_series=True, history=1)
    return config
