"""The parameter count, operation count and latency of each model."""

import functools
from typing import Any

import jax
import numpy as np
import pandas as pd

from experiments.benchmarks import timing
from experiments.data import datasets
from experiments.runner import registry, scoring
from experiments.studies.options import StudyOptions
from spectf_jax.models.interface import apply_network
from spectf_jax.training.loop import init_params

_BATCH_SIZE, _HORIZON = 32, 48
# The paper's Table 4: parameters, MACs, and milliseconds on a V100.
_PUBLISHED = {
    "spectf": (397.1e3, 1.8e6, 9.1),
    "timexer": (1.72e6, 11.1e6, 88.4),
    "mm_tsf": (6.41e6, 8.23e6, 14.1),
    "tats": (6.41e6, 84.23e6, 41.3),
}
_COLUMNS = ["parameters", "MACs", "ms"]


def report_cost(study_options: StudyOptions) -> None:
    """Table 4: real parameters, MACs a window and time a batch of 32, on Energy at horizon 48.

    Each model has its default size. MACs are half of XLA's count of operations.
    """
    dataset, rows = datasets.load(study_options.build_config("energy", {})), {}
    for name in study_options.models or _PUBLISHED:
        model, _ = registry.build_model(name, _HORIZON, registry.get_default_settings(name))
        cutoffs = scoring.get_test_targets(dataset, _HORIZON)[0][:_BATCH_SIZE]
        window = dataset.build_windows(model.window_shape).get_inputs(cutoffs)
        arguments = jax.device_put((init_params(model, window, 0), window))
        forecast = jax.jit(
            lambda params, window, m=model: apply_network(m, params, window).forecast
        )
        cost_analysis: Any = forecast.lower(*arguments).cost_analysis()
        rows[name] = (
            sum(x.size * (1 + np.iscomplexobj(x)) for x in jax.tree.leaves(arguments[0])),
            cost_analysis["flops"] / 2 / _BATCH_SIZE,
            1e3 * timing.time_call(functools.partial(forecast, *arguments), 20),
        )
    published = pd.DataFrame(_PUBLISHED, _COLUMNS).T.add_prefix("published ")
    study_options.write_table("cost", pd.DataFrame(rows, _COLUMNS).T.join(published), 2)
