"""Tunes SpecTF's settings without the test rows, one group of settings at a time.

The validation rows alone are too few, and early stopping has already fitted them. So each trial
repeats the protocol on a prefix of the rows, and is scored on the end of that prefix.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from experiments.runner import registry, runs
from spectf_jax.files import replace_atomically

Settings = dict[str, Any]

_DATA_FRACTIONS = (0.8, 0.7, 0.6)


def search_settings(config: ConfigDict, workdir: Path) -> Settings:
    """Returns the settings that differ from the defaults, and writes every trial to search.csv.

    The best has the lowest geometric mean `mse` over the shortest and the longest horizon and the
    seeds. Each seed uses a different fraction of the rows.
    """
    experiment = runs.Experiment(config, workdir)
    defaults = best_settings = registry.get_default_settings("spectf")
    horizons = sorted({min(config.horizons), max(config.horizons)})
    trials = []
    for group in _list_setting_groups(experiment.dataset.panel.frequency.seasons):
        candidates = [
            best_settings,
            *(
                best_settings | override
                for override in group
                if best_settings | override != best_settings
            ),
        ]
        run_list = [
            runs.Run(
                "spectf", horizon, seed, settings, _DATA_FRACTIONS[seed % len(_DATA_FRACTIONS)]
            )
            for seed in config.seeds
            for settings in candidates
            for horizon in horizons
        ]
        trials.append(experiment.execute_runs(run_list))
        errors = trials[-1]["mse"].to_numpy().reshape(-1, len(candidates), len(horizons))
        best_settings = candidates[np.log(errors).mean(axis=(0, 2)).argmin()]
    with replace_atomically(workdir / "search.csv") as temporary_path:
        pd.concat(trials).drop_duplicates().to_csv(temporary_path, index=False)
    return {name: value for name, value in best_settings.items() if value != defaults[name]}


def _list_setting_groups(seasons: tuple[float, ...]) -> list[list[Settings]]:
    priors = [(1, 1), *((round(season), k) for season in seasons[-1:] for k in (1, 2, 7))]
    return [
        [{"prior_weight": 0.5, "prior_season": m, "prior_cycles": k} for m, k in priors],
        [{"prior_weight": weight} for weight in (0.1, 0.3, 0.7)],
        [{"dim": dim, "text_dim": 2 * dim} for dim in (4, 8)],
        [{"text_learning_rate": rate} for rate in (1e-5, 1e-4, 1e-3)],
        [{"learning_rate": rate} for rate in (3e-4, 3e-3)],
    ]
