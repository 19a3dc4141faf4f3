"""The tuned numbers of SpecTF+. They are saved with a model, so new defaults do not change it.

A `*_prior_*` count is the number of observations that a prior is worth. "Independent windows" are
an effective sample size. A `*min_t*` value is a t statistic; see `estimate_shrinkage`.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from spectf_jax.models.intermittent import IntermittentConfig
from spectf_jax.text.index import TextMatchConfig

Knots = tuple[tuple[float, float], ...]  # Points (x, y) of a piecewise linear function.


@dataclasses.dataclass(frozen=True)
class StructureConfig:
    """How the seasons and the lookback are inferred, and how windows are sampled."""

    max_season: int = 2048
    min_lookback: int = 64
    lookback_range: tuple[int, int] = (512, 2048)  # Unless the series is shorter.
    lookback_cycles: tuple[int, int] = (4, 16)  # The minimum, and the target within that range.
    text_context_length: int = 256
    min_years: int = 3  # To learn the time of year.
    min_series: int = 5  # For a new series to be forecast from the others.
    periodogram_series: int = 32
    periodogram_steps: int = 8192
    peak_ratio: float = 25  # Over the local median power. Noise reaches it once in 3e7 bins.
    min_history_steps: int = 12  # A window with fewer steps or cycles is a cold start.
    min_history_cycles: int = 2
    training_windows: tuple[int, int] = (512, 4096)
    max_training_targets: int = 200_000
    max_cold_start_windows: int = 768
    validation_windows: tuple[int, int] = (24, 1024)
    validation_tokens: int = 20_000  # The backbone's budget within that range.


@dataclasses.dataclass(frozen=True)
class StackingConfig:
    """The weights of the base models."""

    prior_strength: float = 2.0  # L2 penalty on a weight's change, times the independent windows.
    min_l2_penalty: float = 0.1  # All validation windows come from one period.
    max_points: int = 8192
    min_weight: float = 0.02
    min_width: float = 0.05  # Added to the interval width that scales a window's loss.
    second_pass_series: int = 500  # From here on, a second backbone pass must gain the fraction:
    second_pass_gain: float = 0.002
    merge_distance: float = 0.12  # Over the error. Merging closer passes cost at most 0.1%.
    adds_disagreement: bool = True  # The backbone's intervals are not fitted to its errors.
    cold_start_weight: float = 0.7  # Of the global models, at a series' first value.
    cold_start_cycles: int = 4
    cold_start_steps: tuple[int, int] = (8, 28)


@dataclasses.dataclass(frozen=True)
class CalibrationConfig:
    """The scale of the intervals, and steps that are always zero."""

    prior_scale: float = 1.06  # Future errors exceed validation errors.
    prior_windows: float = 80
    scale_range: tuple[float, float] = (0.7, 2.5)
    min_errors: int = 10
    zero_min_cycles: int = 4  # In which a phase was always zero. 0 disables the constraint.
    zero_alpha: float = 1e-3  # The maximum probability of those zeros at the other phases' rate.
    zero_override_effect: float = 0.25  # An effect this far above the phase's maximum lifts it.


@dataclasses.dataclass(frozen=True)
class SelectionConfig:
    """The rule that accepts a transform by the t statistic of its gain in validation loss."""

    declared_min_t: float = -4.0  # Covariates, events and dates stay unless they clearly hurt.
    inferred_min_t: float = 0.0  # Effects of notes and of days of the month need evidence.
    t_ramp: float = 1.0  # The shrinkage rises from 0 to 1 over this range above the minimum.


@dataclasses.dataclass(frozen=True)
class LinkConfig:
    """The scale on which effects add, and the baseline against which they are estimated."""

    log_offset: float = 0.05  # The fraction of the level added before a logarithm.
    max_log_effect: float = 6.0
    level_steps: int = 15
    phase_cycles: int = 25
    min_cycles: int = 6  # In a window, for the baseline to follow a season.
    outlier_threshold: float = 3  # In mean absolute residuals.
    max_rows: int = 262_144


@dataclasses.dataclass(frozen=True)
class CovariateConfig:
    """The filter of known covariates, and each series' own slopes."""

    lag_count: int = 6
    max_rows: int = 32768
    category_iterations: int = 3
    category_prior_rows: float = 1.0
    parameter_penalty: float = 2.0  # The gain in squared standardized error that each must bring.
    noise_inflation: float = 3.0  # Autocorrelated residuals per independent one.
    dense_fraction: float = 0.75  # A covariate that changes at more steps is dense.


@dataclasses.dataclass(frozen=True)
class CalendarConfig:
    """Days of the year and of the month with recurring residuals."""

    min_days: int = 400
    day_min_t: float = 2.0
    table_min_t: float = 1.5
    weekend_weight: float = 0.3
    min_months: int = 4
    month_min_t: float = 5.0  # About 150 keys are tested, on autocorrelated residuals.
    max_month_keys: int = 10


@dataclasses.dataclass(frozen=True)
class EventConfig:
    """Kernel ridge regression on events, holidays and dates inside notes."""

    series_fraction: float = 0.5  # The fractions of an effect that are specific to a series,
    day_type_fraction: float = 0.45  # to workdays, Saturdays or Sundays,
    weekday_fraction: float = 0.15  # to a weekday,
    hour_fraction: float = 0.6  # and to a bin of hours.
    hours_per_bin: int = 3
    word_weight: float = 0.5  # In the kernel, where character n-grams and embeddings have 1.
    embedding_sharpness: float = 2.0
    l2_penalties: tuple[float, ...] = (0.3, 1.5, 8.0)
    max_separate_series: int = 32  # More share one effect, and each scales it in its window.
    max_samples: int = 2000
    max_texts: int = 3000
    fold_count: int = 5
    time_blocks: int = 30
    evidence_blocks: int = 120
    iterations: int = 3
    event_min_t: float = 1.0
    mention_min_t: float = 2.0
    lag_min_t: float = 1.5
    lag_min_log_ratio: float = 1.0  # Of the likelihood, for the days around a holiday.
    min_mention_days: int = 3  # Nearer dates are left to the text residual regression.
    online_min_steps: int = 8  # With events since the fit.
    online_max_events: int = 256


@dataclasses.dataclass(frozen=True)
class TextLagConfig:
    """The delayed and lasting effect of notes."""

    lag_count: int = 48
    component_count: int = 48  # Principal components of the embeddings.
    channel_count: int = 3
    alpha: float = 0.02  # The significance level of a channel in cross-validation.
    linear_note_count: int = 8  # The sum of more notes in a step grows by the square root.
    centering_prior_steps: int = 32
    max_indexed_texts: int = 2048
    max_rows: int = 32768


@dataclasses.dataclass(frozen=True)
class LagRegressionConfig:
    """The Bayesian regression that fits the filters of covariates and notes."""

    noise_lags: int = 12
    min_rows: int = 24
    fold_count: int = 4
    fold_steps: int = 12
    alternations: int = 4


@dataclasses.dataclass(frozen=True)
class TextResidualConfig:
    """Ridge regression of forecast residuals on the word n-grams of the latest notes."""

    context_steps: tuple[int, ...] = (1, 2, 4)  # Candidates for how many steps of notes to read.
    pair_distance: int = 5  # Words this near each other in a sentence form a pair.
    min_windows: int = 40
    max_windows: int = 4096
    max_texts: int = 6000
    max_indexed_texts: int = 1024
    min_document_fraction: float = 0.015
    min_document_count: int = 4
    max_vocabulary: int = 3000
    selected_ngrams: int = 400
    relevance_prior_count: float = 5
    l2_penalty: float = 64.0
    lag_l2_penalty: float = 30.0
    fold_count: int = 6
    evidence_blocks: tuple[int, int] = (12, 60)
    min_t: float = 2.0
    coverage_quantile: float = 0.02  # A note needs half of this quantile of vocabulary coverage.


@dataclasses.dataclass(frozen=True)
class RegimeConfig:
    """Level shifts and exponential decays that have no precedent in the window."""

    shift_steps: tuple[int, int] = (4, 32)  # For how long the new level has held.
    shift_min_history: int = 24
    shift_min_ratio: float = 6.0  # Of the gap between both ranges to the mean absolute difference.
    decay_steps: tuple[int, ...] = (24, 48, 96)  # Candidates for the length of a decay.
    decay_min_log_drop: float = 0.7
    decay_min_ratio: float = 22.0  # Of that drop to the deviation of the log residuals.


@dataclasses.dataclass(frozen=True)
class ChronosConfig:
    """The two passes of the backbone."""

    context_length: int = 2048
    prior_weight: float = 0.45
    recent_context_length: int = 512
    recent_prior_weight: float = 0.3
    log_offset: float = 0.1  # The fraction of the level added before a logarithm.
    level_half_life: int = 8
    max_zero_fraction: float = 0.1  # With more zeros, no logarithm is taken.
    max_log_rise: float = 2.5  # Above the maximum of the context.
    covariate_overshoot: float = 1.0  # Beyond its past range, as a fraction of that range.


@dataclasses.dataclass(frozen=True)
class StatisticalConfig:
    """The classical forecasts, their weights and their errors."""

    prior_by_step_days: Knots = ((1 / 24, 0.03), (1, 0.1), (7, 0.45), (30, 0.9))
    prior_by_length: Knots = ((30, 0.6), (100, 0.0))  # A lower bound of the prior weight.
    pattern_priors: tuple[float, ...] = (0, 0.2, 0.2, 0.35, 0.25)
    level_priors: Knots = ((1, 0.6), (0, 0.4))  # At the first and the last lead time.
    drift_priors: Knots = ((0.25, 0.35), (0.25, 0.35), (0.05, 0))
    weight_prior_windows: float = 0.7
    drift_prior_windows: float = 20
    window_outlier_ratio: float = 4  # Of squared errors, above which a window loses weight.
    pattern_half_lives: tuple[float, float] = (2, 16)  # In cycles.
    log_offset: float = 0.15
    season_outlier_threshold: float = 2.5  # In mean absolute deviations.
    harmonic_noise_factor: float = 1.3
    slope_half_lives: tuple[float, float] = (60, 15)
    mean_half_life: float = 250
    reversion_rates: tuple[float, float] = (0.6, 0.9)
    smoothed_steps: int = 512
    error_half_life: float = 150
    shock_threshold: float = 3  # In mean absolute errors. Half of the excess decays.
    shock_decay: float = 0.8
    ar_half_lives: tuple[float, float] = (16, 64)
    ar_order: int = 8
    ar_steps: int = 256
    phase_cycles: int = 28  # Over which the noise of each phase is measured.
    phase_prior_cycles: float = 6
    error_prior_scale: float = 0.75
    error_prior_windows: float = 10


@dataclasses.dataclass(frozen=True)
class GlobalModelConfig:
    """The lag features, and the regression and the network that are trained on all series."""

    prior_by_value_count: Knots = ((500, 0.02), (5000, 0.15), (20000, 0.25))
    panel_prior_weight: float = 0.2
    lag_count: int = 4
    max_cycles: int = 8
    cold_start_steps: int = 24  # Until then, a fraction of the level is added to the scale:
    cold_start_scale: float = 0.25
    max_standard_score: float = 6.0  # Features are clipped here, and targets at twice this.
    max_level_score: float = 4.0  # A level further out may be in other units, and is ignored.
    ridge_prior_windows: float = 12
    hidden_width: int = 64
    min_examples: int = 400
    max_examples: int = 65536
    augmented_copies: int = 3
    feature_noise: float = 0.35  # Times the regression's mean absolute residual.
    full_rate_windows: int = 1000  # Fewer independent windows lower the learning rate.
    time_blocks: int = 24
    stopping_stride: int = 6  # One time block in this many is held out for early stopping.


@dataclasses.dataclass(frozen=True)
class GaussianProcessConfig:
    """The model of short series. Each tuple lists the values of its candidate kernels."""

    prior_weight: float = 2.0  # About 70% of the ensemble.
    max_steps: int = 168
    min_observations: int = 3
    noise_fractions: tuple[float, ...] = (0.03, 0.3, 1.0)  # Of the variance of one step's change.
    periodic_fractions: tuple[float, ...] = (0.5, 0.9)  # Of the remainder.
    smooth_fraction: float = 0.9  # Of a smooth periodic process. The remainder is a bridge.
    smooth_length: float = 0.15  # Its length scale, in periods.
    covariate_fractions: tuple[float, ...] = (0.7, 0.95, 0.995)  # Of the context's variance.
    decay_rates: tuple[float, ...] = (0.0, 0.6, 0.85)  # Of a covariate's delayed effect, per step.
    nugget: float = 1e-3  # Noise that keeps the kernel well conditioned in float32.


@dataclasses.dataclass(frozen=True)
class FusionConfig:
    """The spectral text fusion."""

    dim: int = 8
    text_dim: int = 16
    dropout: float = 0.2
    stopping_fraction: float = 0.2  # The latest windows, held out for early stopping.
    min_windows: int = 20
    max_residual: float = 5


@dataclasses.dataclass(frozen=True)
class EnsembleConfig:
    """Every section of the configuration."""

    structure: StructureConfig = StructureConfig()
    stacking: StackingConfig = StackingConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    intermittent: IntermittentConfig = IntermittentConfig()
    selection: SelectionConfig = SelectionConfig()
    link: LinkConfig = LinkConfig()
    covariates: CovariateConfig = CovariateConfig()
    calendar: CalendarConfig = CalendarConfig()
    text_match: TextMatchConfig = TextMatchConfig()
    events: EventConfig = EventConfig()
    text_lags: TextLagConfig = TextLagConfig()
    lag_regression: LagRegressionConfig = LagRegressionConfig()
    text_residuals: TextResidualConfig = TextResidualConfig()
    regimes: RegimeConfig = RegimeConfig()
    chronos: ChronosConfig = ChronosConfig()
    statistical: StatisticalConfig = StatisticalConfig()
    global_model: GlobalModelConfig = GlobalModelConfig()
    gaussian_process: GaussianProcessConfig = GaussianProcessConfig()
    fusion: FusionConfig = FusionConfig()

    @classmethod
    def from_dict(cls, sections: Mapping[str, Mapping[str, Any]]) -> Self:
        """Returns the defaults with the values in `sections`, whose sequences must be tuples."""
        return cls(**{k: dataclasses.replace(getattr(cls, k), **v) for k, v in sections.items()})
