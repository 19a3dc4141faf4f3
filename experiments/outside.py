"""Scores an external forecaster on a config's test windows.

`python -m experiments.outside --config=configs/energy.py --export=DIR` writes the task, and
`--score=FILE` scores the forecasts. docs/experiments.md lists the files' columns.
"""

import pandas as pd
from absl import flags

from experiments.data import datasets
from experiments.runner import command, exchange
from spectf_jax.files import parse_local_path

_CONFIG = command.define_config_flag()
_EXPORT = flags.DEFINE_string("export", None, "Output directory for series.csv and cutoffs.csv.")
_SCORE = flags.DEFINE_string("score", None, "CSV file of forecasts.")
flags.mark_flags_as_mutual_exclusive(["export", "score"], required=True)


def main() -> None:
    """Exports the task to `--export`, or prints the scores of the forecasts in `--score`."""
    config = _CONFIG.value
    dataset = datasets.load(config, embedded=False)
    if _EXPORT.value:
        exchange.export_task(
            dataset, config.horizons, parse_local_path(_EXPORT.value), config.data.history
        )
    else:
        forecasts = pd.read_csv(_SCORE.value)
        table = exchange.score_forecasts(dataset, config.horizons, forecasts, config.data.history)
        print(pd.concat([table, table.mean().to_frame("mean").T]).round(4).to_string())


if __name__ == "__main__":
    command.run_main(main)
