"""Four daily weather variables with forecasters' discussions.

Run `python -m experiments.run --config=configs/ttc_climate.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config("ttc_climate", "ttc/climate_2014_2023_final.csv", (12, 24, 36, 48))
    config.data.targets = "temp,precip,humidity,windspeed"
    config.seasonal_naive.season = 365
    return config
