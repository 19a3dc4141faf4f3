"""A fitted model with its calibration, which gives forecasts in the user's units."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float, Int

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.data.windows import Split, Window, get_window_rows
from spectf_jax.errors import InputError, format_option
from spectf_jax.inference.calibration import SymmetricErrors, compute_volatility
from spectf_jax.inference.dependence import estimate_shared_error
from spectf_jax.inference.units import Forecast, OutputConstraints, convert_output
from spectf_jax.models.ablation import Ablation
from spectf_jax.models.batches import map_batches
from spectf_jax.models.ensemble.module import SpecTFPlus
from spectf_jax.models.interface import FitResult, FittedModel, Model, Output
from spectf_jax.pretrained import backbone as backbones
from spectf_jax.training.loop import TrainConfig
from spectf_jax.training.significance import count_independent_windows

_VALIDATION_FRACTION = 0.25
# If the median series is shorter than this fraction of the panel's span, all split at one date.
_SHORT_SERIES_FRACTION = 0.1
_MAX_COUNT = 100  # Above it, rounding quantiles to integers would change little.


class UnadjustedForecast(NamedTuple):
    """The mean and the quantiles by level before adjustments, and each window's floor."""

    mean: Float[np.ndarray, "windows horizon"]
    quantiles: dict[float, Float[np.ndarray, "windows horizon"]]
    floor: Float[np.ndarray, "windows 1"]


class Prediction(NamedTuple):
    """Forecasts in the user's units.

    Attributes:
        mean: The point forecasts.
        bounds: The lower and the upper bound of the interval at each level.
        fallback: The windows that repeat their last value, for lack of observations.
        quantiles: The requested quantiles, by quantile level.
        shared_error: `Predictor.shared_error` for each window.
        unadjusted: Set if some adjustment is uncertain, for the quantiles of sums.
    """

    mean: Float[np.ndarray, "windows horizon"]
    bounds: dict[float, Float[np.ndarray, "2 windows horizon"]]
    fallback: Bool[np.ndarray, " windows"]
    quantiles: dict[float, Float[np.ndarray, "windows horizon"]]
    shared_error: Float[np.ndarray, " windows"] | None = None
    unadjusted: UnadjustedForecast | None = None

    @classmethod
    def from_quantiles(
        cls,
        mean: np.ndarray,
        values: Float[np.ndarray, "windows horizon levels"],
        fallback: np.ndarray,
        levels: Sequence[float],
        quantiles: Sequence[float],
    ) -> "Prediction":
        """Returns the prediction, given `values` at `list_quantile_levels(levels, quantiles)`."""
        quantile_levels = list_quantile_levels(levels, quantiles)
        by_level = dict(zip(quantile_levels, np.moveaxis(values, -1, 0), strict=True))
        bounds = {k: np.stack([by_level[x] for x in list_quantile_levels([k], ())]) for k in levels}
        return cls(mean, bounds, fallback, {x: by_level[x] for x in quantiles})


def list_quantile_levels(levels: Sequence[float], quantiles: Sequence[float]) -> tuple[float, ...]:
    """Returns `quantiles` and the quantile levels that bound `levels` (in percent), sorted."""
    bound_levels = (round(0.5 + side * level / 200, 9) for level in levels for side in (-1, 1))
    return tuple(sorted({*quantiles, *bound_levels}))


class Predictor(NamedTuple):
    """A fitted model and its error statistics.

    Attributes:
        fitted: The model and its parameters.
        calibration: Gives the quantiles of a model that has none.
        nonnegative: Whether a series with no negative observation has a floor of 0.
        shared_error: The fraction of the error variance that is common to all series and steps.
    """

    fitted: FittedModel
    calibration: SymmetricErrors | None
    nonnegative: bool
    shared_error: float = 0.0

    @classmethod
    def fit(
        cls,
        model: Model,
        dataset: Dataset,
        seed: int,
        *,
        nonnegative: bool,
        config: TrainConfig | None = None,
    ) -> "Predictor":
        """Fits, and calibrates on the validation errors from before the refit."""
        result = model.fit(dataset, config or model.training, seed)
        calibration = (
            None if model.has_quantiles else SymmetricErrors.from_random_walk(model.horizon)
        )
        predictor = cls(result.held_out, calibration, nonnegative)
        if result.validation_cutoffs.size:
            predictor = predictor._fit_calibration(dataset, result)
        return predictor._replace(fitted=result.final)

    def predict(
        self,
        dataset: Dataset,
        cutoffs: Int[np.ndarray, " windows"],
        levels: Sequence[float] = (),
        quantiles: Sequence[float] = (),
        *,
        ablations: Sequence[Ablation] = (),
    ) -> Prediction:
        """Returns the forecast from each cutoff. No later target value is read.

        The panel's adjustments apply to the mean and to every quantile. Uncertain ones give a
        mixture.

        Args:
            dataset: The series and their text.
            cutoffs: The last row of each forecast's context.
            levels: Interval levels, in percent.
            quantiles: Quantile levels, between 0 and 1.
            ablations: If given, one to apply to each window.
        """
        constraints = self.get_constraints(dataset.panel, cutoffs, with_volatility=False)
        quantile_levels = list_quantile_levels(levels, quantiles)
        adjustments, horizon = dataset.panel.adjustments, self.fitted.model.horizon
        changes = adjustments.compute_changes(cutoffs, horizon) if adjustments else None
        required_levels = (
            changes.list_required_levels(quantile_levels) if changes else quantile_levels
        )
        forecast = self._compute_forecast(dataset, cutoffs, required_levels, constraints, ablations)
        mean, values, fallback = map(np.asarray, forecast)
        unadjusted = None
        if changes:
            floor = np.asarray(constraints.floor)[:, None]
            if changes.has_uncertain_rules:
                by_level = dict(zip(required_levels, np.moveaxis(values, -1, 0), strict=True))
                unadjusted = UnadjustedForecast(mean, by_level, floor)
            mean = changes.apply(mean, floor)
            values = changes.apply_to_quantiles(values, quantile_levels, floor)
        prediction = Prediction.from_quantiles(mean, values, fallback, levels, quantiles)
        prediction = prediction._replace(unadjusted=unadjusted)
        return prediction._replace(shared_error=np.full(len(cutoffs), self.shared_error))

    def get_constraints(
        self, panel: Panel, cutoffs: Int[np.ndarray, " windows"], *, with_volatility: bool = True
    ) -> OutputConstraints:
        """Returns what the rows up to each of `cutoffs` imply for its forecast."""

        def has_occurred(mask: np.ndarray) -> np.ndarray:
            rows = np.append(np.flatnonzero(mask), len(mask))
            return rows[np.searchsorted(rows, panel.starts[panel.series[cutoffs]])] <= cutoffs

        values, horizon = panel.values, self.fitted.model.horizon
        was_negative = has_occurred(values < 0)
        floor = np.where(was_negative | (not self.nonnegative), -np.inf, 0)
        counts = ~(was_negative | has_occurred((values > np.floor(values)) | (values > _MAX_COUNT)))
        is_bounded = panel.is_percentage[panel.series[cutoffs]] & ~was_negative
        ceiling = np.where(is_bounded & ~has_occurred(values > 100), 100, np.inf)
        differences = np.zeros(len(cutoffs))
        if with_volatility:
            differences = map_batches(
                lambda batch: compute_volatility(panel, batch, horizon), cutoffs
            )
        return OutputConstraints(floor, counts, differences, ceiling)

    def replace_backbone(self, name: object, precision: str | None) -> "Predictor":
        """Returns a copy with the backbone `name` and `precision`. None leaves either unchanged."""
        model = self.fitted.model
        if not isinstance(model, SpecTFPlus):
            return self
        changes: dict[str, Any] = {"precision": precision or model.precision}
        if name and str(name) != model.backbone and model.pretrained_models:
            if name == backbones.NO_BACKBONE:
                raise InputError(
                    f"This model has a pretrained member. For one without, fit again with "
                    f"{format_option('backbone')} set to {backbones.NO_BACKBONE}."
                )
            changes |= zip(
                ("backbone", "backbone_revision"),
                backbones.resolve_backbone(str(name), ""),
                strict=True,
            )
        return self._replace(fitted=self.fitted.replace(model=model.clone(**changes)))

    def _compute_forecast(
        self,
        dataset: Dataset,
        cutoffs: np.ndarray,
        quantile_levels: tuple[float, ...],
        constraints: OutputConstraints,
        ablations: Sequence[Ablation] = (),
    ) -> Forecast:
        model, panel = self.fitted.model, dataset.panel

        def convert_batch(indices: np.ndarray, window: Window, output: Output) -> Forecast:
            batch = jax.tree.map(lambda array: array[indices], constraints)
            is_short = window.observed.sum(axis=1).min() < model.min_observations
            if quantile_levels and (is_short or self.calibration):
                batch = batch._replace(
                    volatility=compute_volatility(panel, cutoffs[indices], model.horizon)
                )
            return convert_output(model, self.calibration, quantile_levels, window, output, batch)

        forecast = self.fitted.map_outputs(dataset, cutoffs, convert_batch, ablations=ablations)
        is_finite = np.isfinite(forecast.mean).all(axis=1)
        is_finite &= np.isfinite(forecast.quantiles).all(axis=(1, 2))
        for window in np.flatnonzero(~is_finite)[:1]:
            name = panel.format_name(panel.series[cutoffs[window]])
            raise InputError(f"The forecast for {name} is not finite. Check it for outliers.")
        return forecast

    def _fit_calibration(self, dataset: Dataset, result: FitResult) -> "Predictor":
        """Returns the predictor with the shared error or the calibration from validation."""
        panel, horizon = dataset.panel, self.fitted.model.horizon
        cutoffs = result.validation_cutoffs
        rows, exists = get_window_rows(panel.series, cutoffs, 1, 1 + horizon)
        actual = np.where(
            exists & (dataset.splits[rows] == Split.VALIDATION), panel.values[rows], np.nan
        )
        if forecast := result.validation_forecast:
            return self._replace(
                shared_error=estimate_shared_error(
                    actual - np.asarray(forecast.mean), panel.series[cutoffs]
                )
            )
        constraints = self.get_constraints(panel, cutoffs)
        mean, _, fallback = self._compute_forecast(dataset, cutoffs, (), constraints)
        scale = np.asarray(constraints.volatility)
        scale = np.where((scale > 0) & ~fallback, scale, np.nan)
        # Overlapping windows share their errors, but each lead time adds some information.
        sample_size = min(
            count_independent_windows(panel.series, cutoffs, horizon) * horizon**0.5, len(cutoffs)
        )
        errors = np.abs(mean - actual) / scale[:, None]
        return self._replace(calibration=SymmetricErrors.fit(errors, sample_size))


def split_history(
    panel: Panel, history_mask: Bool[np.ndarray, " rows"]
) -> Int[np.ndarray, " rows"]:
    """Returns each row's `Split`. Rows outside `history_mask` are test rows.

    The last quarter of each series' history is for validation. Where series are short beside the
    panel, as storms are, the last quarter of the panel's dates is.
    """
    history_mask = history_mask & (np.arange(len(history_mask)) <= panel.last_rows[panel.series])
    lengths = np.bincount(panel.series, history_mask)
    is_validation = panel.steps >= np.ceil(lengths * (1 - _VALIDATION_FRACTION))[panel.series]
    dates = panel.time_index[history_mask]
    if dates.size and np.median(lengths[lengths > 0]) < _SHORT_SERIES_FRACTION * np.ptp(dates):
        is_validation = panel.time_index > np.quantile(dates, 1 - _VALIDATION_FRACTION)
    return np.select([~history_mask, is_validation], [Split.TEST, Split.VALIDATION], Split.TRAIN)
