"""The error rates of the text verdict, and the coverage of the intervals."""

import functools
import logging

import numpy as np
import pandas as pd
import tqdm

from experiments import synthetic
from experiments.data import datasets
from experiments.studies.options import TIME_MMD, StudyOptions
from spectf_jax import Forecaster, SpecTFPlus
from spectf_jax.evaluation import backtest, metrics
from spectf_jax.inference.predictor import Predictor

_DATASET_COUNT = 40
_LEVELS = (80, 95)


def report_verdicts(study_options: StudyOptions) -> None:
    """Counts the verdicts on 40 synthetic sets with useless text and 40 with a clear effect."""
    logging.getLogger("spectf_jax").setLevel(logging.ERROR)
    rows = []
    for seed in tqdm.trange(2 * _DATASET_COUNT, unit="set"):
        has_effect = seed >= _DATASET_COUNT
        data = synthetic.generate(synthetic.Family.from_seed(seed, has_effect=has_effect), seed)
        rows.append((("useless", "useful")[has_effect], Forecaster(8).text_effect(*data).verdict))
    study_options.write_table(
        "verdicts", pd.DataFrame(rows, columns=["text", "verdict"]).value_counts().unstack(), 0
    )


def report_coverage(study_options: StudyOptions) -> None:
    """Coverage of the intervals in the default backtest, at each domain's shortest horizon."""
    rows = {}
    for name in study_options.datasets or TIME_MMD:
        config = study_options.build_config(name, {})
        dataset, horizon = datasets.load(config), config.horizons[0]
        fit = functools.partial(Predictor.fit, SpecTFPlus(horizon), seed=0, nonnegative=True)
        cutoffs = backtest.select_cutoffs(dataset.panel, horizon, None, None)
        _, prediction, actual = backtest.run_backtest(fit, dataset, cutoffs, _LEVELS, refit=False)
        rows[name] = {
            f"{k}%": metrics.compute_coverage(b[0], b[1], actual)
            for k, b in prediction.bounds.items()
        }
        rows[name]["values"] = np.isfinite(actual).sum()
    table = pd.DataFrame(rows).T
    counts = table.pop("values")
    pooled = {"mean of the domains": table.mean(), "all values": counts @ table / counts.sum()}
    study_options.write_table("coverage", pd.concat([table, pd.DataFrame(pooled).T]))
