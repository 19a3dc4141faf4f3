"""The intervals of totals and of sums over the horizon, as `Forecaster.predict` computes them."""

from typing import NamedTuple

import jax
import numpy as np
import pandas as pd

from spectf_jax.data.panel import Panel
from spectf_jax.errors import InputError
from spectf_jax.forecaster.frames import MODEL_NAME, Block, build_live_frame
from spectf_jax.forecaster.inputs import Inputs
from spectf_jax.forecaster.request import Request
from spectf_jax.inference.predictor import Prediction, Predictor
from spectf_jax.inference.totals import Grouping, Sums, list_required_levels
from spectf_jax.report.hierarchy import Hierarchy
from spectf_jax.report.indexing import find_series_indices

MAX_SERIES = 5000
_RELATIVE_TOLERANCE = 1e-3


class SumIntervals(NamedTuple):
    """The intervals that need the joint distribution of several forecasts.

    Attributes:
        by_step: The totals' rows in the layout of `predict`, with the column `node`.
        by_node: `low` and `high` of each node's sum over the horizon, at `level`.
        level: The lowest of the requested levels.
    """

    by_step: pd.DataFrame | None
    by_node: pd.DataFrame
    level: float


def compute_sum_intervals(
    predictor: Predictor,
    inputs: Inputs,
    hierarchy: Hierarchy,
    forecast: pd.DataFrame,
    levels: list[float],
) -> SumIntervals:
    """Returns the intervals at `levels` of the sums of `forecast`.

    Raises:
        InputError: There are over `MAX_SERIES` series, or `forecast` is not that of `predictor`.
    """
    panel, horizon = inputs.dataset.panel, predictor.fitted.model.horizon
    if len(panel.keys) > MAX_SERIES:
        raise InputError(
            f"The report has them for up to {MAX_SERIES:,} series. A forecast with totals has them."
        )

    def build_frame(block: Block, frame_levels: list[float]) -> pd.DataFrame:
        request = Request.from_arguments(frame_levels, None)
        return build_live_frame(panel, inputs.schema.columns, [block], request, horizon)

    quantiles = list_required_levels(levels, ())
    base = predictor.predict(inputs.dataset, panel.last_rows, quantiles=quantiles)
    expected = build_frame(Block(panel.keys, panel.last_rows, base), [])[MODEL_NAME]
    actual = forecast[MODEL_NAME][find_series_indices(panel, forecast) >= 0]
    if len(actual) != len(expected) or not np.allclose(actual, expected, _RELATIVE_TOLERANCE):
        raise InputError("The forecast is not the one that the model makes from these tables.")

    def sum_series(mask: np.ndarray, groupings: list[Grouping], over_horizon: bool) -> Block:
        selected = jax.tree.map(lambda array: array[mask], base)
        return _sum_forecasts(
            panel, panel.last_rows[mask], selected, groupings, levels, over_horizon
        )

    blocks, by_step = [sum_series(np.ones(len(panel.keys), bool), [tuple(panel.keys)], True)], None
    if hierarchy.groupings:
        blocks.insert(0, sum_series(hierarchy.aligned_mask, hierarchy.groupings, True))
        by_step = build_frame(
            sum_series(hierarchy.aligned_mask, hierarchy.groupings, False), levels
        )
        by_step["node"] = by_step.index // (len(by_step) // hierarchy.total_count)
    low, high = np.concatenate([block.prediction.bounds[levels[0]] for block in blocks], axis=1)
    return SumIntervals(by_step, pd.DataFrame({"low": low[:, 0], "high": high[:, 0]}), levels[0])


def _sum_forecasts(
    panel: Panel,
    cutoffs: np.ndarray,
    base: Prediction,
    groupings: list[Grouping],
    levels: list[float],
    over_horizon: bool,
) -> Block:
    step_mask = np.ones(base.mean.shape, bool)
    sums = Sums.from_windows(
        panel, cutoffs, step_mask, groupings, over_horizon=over_horizon, by_cutoff=False
    )
    return Block(sums.keys, sums.cutoffs, sums.sum_prediction(panel, cutoffs, base, levels, ()))
