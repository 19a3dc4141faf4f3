"""Scale-free lag, calendar and covariate features for each lead time, and a regression on them."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from spectf_jax.data.windows import AnyArray, Window
from spectf_jax.models import history
from spectf_jax.models.ensemble.component import AdjustedBatch, Component
from spectf_jax.models.ensemble.config import EnsembleConfig, GlobalModelConfig
from spectf_jax.models.history import compute_masked_mean


class LagFeatures(NamedTuple):
    """Features of each lead time, whose value is `location + scale * relative value`.

    Feature 0 is the lead time. Feature 1 is the log level in the user's units, in a panel.
    """

    features: Float[AnyArray, "batch horizon features"]
    location: Float[AnyArray, "batch 1"]
    scale: Float[AnyArray, "batch 1"]

    def normalize_target(self, target: np.ndarray, config: GlobalModelConfig) -> np.ndarray:
        """Returns the relative values of `target`."""
        relative = (target - self.location) / np.where(self.scale > 0, self.scale, np.inf)
        limit = 2 * config.max_standard_score
        return relative.clip(-limit, limit).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class LagFeatureExtractor(Component):
    """Computes `LagFeatures`."""

    seasons: tuple[float, ...]
    step_days: float
    has_many_years: bool
    has_many_series: bool
    config: EnsembleConfig

    def select_inputs(self, batch: AdjustedBatch, window: Window) -> AdjustedBatch:
        """Returns `batch`."""
        return batch

    def extract_features(self, batch: AdjustedBatch) -> LagFeatures:
        """Returns recent values, the same phase in past seasons, the calendar and covariates."""
        periods, observed = self._round_seasons(batch.values.shape[1]), batch.observed
        season, lag_count = periods[0] if periods else 1, self.config.global_model.lag_count
        short, long = max(season, lag_count), max(4 * season, 48)
        filled = history.fill_forward(batch.values, observed)
        location, scale = self._estimate_location_and_scale(batch, filled, short, long)
        values = (filled - location) / jnp.where(scale > 0, scale, 1)
        level = location - batch.zero[:, None]
        columns: list[Any] = [
            np.log1p(np.arange(batch.horizon))[None],
            jnp.log(jnp.abs(level) * batch.scale[:, None] + 1e-30) * self.has_many_series,
            *(values[:, -lag][:, None] for lag in range(1, lag_count + 1)),
            *(
                compute_masked_mean(values[:, -steps:], observed[:, -steps:])[:, None]
                for steps in (lag_count, 12, long, 4 * long)
            ),
            values[:, -1:] - values[:, -1 - season][:, None],
            values[:, -long:].max(axis=1, keepdims=True),
            jnp.arcsinh(level / jnp.where(scale > 0, scale, 1)),
            jnp.log(observed[:, -long:].sum(axis=1, keepdims=True) + 1.0),
        ]
        for period in periods:
            profiles = self._average_phases(values, observed, period, short)
            columns += [profile[:, np.arange(batch.horizon) % period] for profile in profiles]
        columns += self._encode_calendar(batch.future_calendar)
        columns += _compare_covariates(batch, season, short)
        columns = [jnp.broadcast_to(x, (values.shape[0], batch.horizon)) for x in columns]
        return LagFeatures(jnp.stack(columns, axis=-1, dtype=jnp.float32), location, scale)

    def _round_seasons(self, lookback: int) -> list[int]:
        """Returns integer periods. A long one keeps a short one's phase: a year is 52 weeks."""
        periods: list[int] = []
        for season in self.seasons:
            unit = periods[0] if periods and season > 20 * periods[0] else 1
            periods.append(round(season / unit) * unit)
        return [period for period in periods if 2 * period <= lookback]

    def _estimate_location_and_scale(
        self, batch: AdjustedBatch, filled: Array, short: int, long: int
    ) -> tuple[Array, Array]:
        def compute_deviation(steps: int) -> Array:
            values, observed = batch.values[:, -steps:], batch.observed[:, -steps:]
            centered = values - compute_masked_mean(values, observed)[:, None]
            return compute_masked_mean(jnp.abs(centered), observed)[:, None]

        config, started = self.config.global_model, history.get_started_mask(batch.observed)
        location = compute_masked_mean(filled[:, -short:], started[:, -short:])[:, None]
        cold_start = 1 - batch.observed.sum(axis=1, keepdims=True) / config.cold_start_steps
        prior = config.cold_start_scale * cold_start.clip(min=0)
        prior *= jnp.abs(location - batch.zero[:, None])
        return location, 0.8 * compute_deviation(long) + 0.2 * compute_deviation(4 * long) + prior

    def _average_phases(self, values: Array, observed: Any, period: int, short: int) -> list[Any]:
        count = min(values.shape[1] // period, self.config.global_model.max_cycles)
        cycles, mask = (
            x[:, -count * period :].reshape(-1, count, period) for x in (values, observed)
        )
        means = [compute_masked_mean(cycles[:, -n:], mask[:, -n:], 1) for n in (1, 2, 4, count)]
        previous_level = values[:, -period - short : -period].mean(axis=1, keepdims=True)
        return [*means, (cycles[:, -1] - previous_level) * mask[:, -1]]

    def _encode_calendar(self, calendar: Any) -> list[Any]:
        def encode_phase(phase: Array, harmonic_count: int) -> list[Array]:
            angles = [2 * np.pi * order * phase for order in range(1, harmonic_count + 1)]
            return [wave(angle) for angle in angles for wave in (jnp.sin, jnp.cos)]

        hour, weekday, _, day_of_year = (calendar[..., column] + 0.5 for column in range(4))
        columns = encode_phase(hour * 23 / 24, 3) if self.step_days < 1 else []
        if self.step_days < 2:
            columns += [jnp.round(weekday * 6) == day for day in range(7)]
        if self.has_many_years and self.step_days < 100:
            columns += encode_phase(day_of_year, 2)
        return columns


def _compare_covariates(batch: AdjustedBatch, season: int, short: int) -> list[Any]:
    """Returns each covariate, its change from its recent and its seasonal value, and its lag."""
    covariates, steps = batch.future_covariates, batch.values.shape[1]
    future = covariates[:, steps:]
    recent = covariates[:, max(steps - short, 0) : steps].mean(axis=1, keepdims=True)
    seasonal = covariates[:, steps - season + np.arange(batch.horizon) % season]
    variants = (future, future - recent, future - seasonal, covariates[:, steps - 1 : -1])
    return [x[..., column] for column in range(covariates.shape[-1]) for x in variants]


class LagRidge(NamedTuple):
    """A ridge regression of the relative value on lag features, with weights linear in lead time.

    Attributes:
        center: The mean of each feature.
        factor: The inverse of its deviation, or 0 for a constant feature.
        weights: Of the features, and of their products with the lead time.
        intercept: The constant term.
    """

    center: Float[AnyArray, " features"]
    factor: Float[AnyArray, " features"]
    weights: Float[AnyArray, "features 2"]
    intercept: Float[AnyArray, ""]

    @classmethod
    def from_feature_count(cls, count: int) -> "LagRidge":
        """Returns the regression that forecasts `LagFeatures.location`."""
        zeros = np.zeros(count, np.float32)
        return cls(zeros, zeros + 1, np.zeros((count, 2), np.float32), np.zeros((), np.float32))

    @classmethod
    def fit(
        cls, features: np.ndarray, target: np.ndarray, sample_size: float, config: GlobalModelConfig
    ) -> "LagRidge":
        """Fits in closed form. `sample_size` is the number of independent windows."""
        std = features.std(axis=0, dtype=float)
        factor = np.asarray(1 / np.where(std > 1e-3, std, np.inf), np.float32)
        center = np.asarray(features.mean(axis=0, dtype=float), np.float32)
        scaler = cls.from_feature_count(len(factor))._replace(center=center, factor=factor)
        scores = scaler.standardize_features(features, config)
        design = np.hstack([scores, scores * scores[:, :1], np.ones_like(scores[:, :1])])
        l2_penalty = config.ridge_prior_windows * len(target) / sample_size
        solution = solve_ridge(design, target, l2_penalty)
        weights = solution[:-1].reshape(2, -1).T.copy()
        return scaler._replace(weights=weights, intercept=np.array(solution[-1]))

    def standardize_features(self, features: Any, config: GlobalModelConfig) -> Any:
        """Returns clipped standard scores. A level far outside the training range tends to 0."""
        shape = (1,) * (features.ndim - 1) + (-1,)
        scores = (features - self.center.reshape(shape)) * self.factor.reshape(shape)
        is_level = np.asarray(np.arange(features.shape[-1]) == 1, np.float32).reshape(shape)
        scores /= 1 + (is_level * scores / config.max_level_score) ** 6
        return scores.clip(-config.max_standard_score, config.max_standard_score)

    def predict(self, scores: Any) -> Any:
        """Returns the relative value for standardized features."""
        terms = scores @ self.weights
        return terms[..., 0] + terms[..., 1] * scores[..., 0] + self.intercept


def solve_ridge(design: np.ndarray, target: np.ndarray, l2_penalty: float) -> np.ndarray:
    """Returns the float32 weights of a ridge regression with no intercept."""
    gram = design.T @ design + l2_penalty * np.eye(design.shape[1])
    return np.linalg.solve(gram, design.T @ target).astype(np.float32)
