"""New York's daily air quality index, joined to the raw notes.

Run `python -m experiments.run --config=configs/environment.py`.
Expected scores, running time and hardware are in docs/results.md.
"""

from ml_collections import ConfigDict

from experiments.configs import base


def get_config() -> ConfigDict:
    config = base.build_config(
        "environment", "time-mmd/numerical/Environment/Environment.csv", base.DAILY
    )
    config.data.notes = (
        "time-mmd/textual/Environment/Environment_report.csv,"
        "time-mmd/textual/Environment/Environment_search.csv"
    )
    config.data.start = "1982-01-01"
    config.seasonal_naive.season = 365
    return base.apply_tuned_settings(config, prior_weight=0.3, prior_season=365, prior_cycles=7)
