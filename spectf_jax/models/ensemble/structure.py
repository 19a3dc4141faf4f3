"""Infers the seasons, the lookback and the other settings that follow from the data."""

import dataclasses
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.models.ensemble.config import StructureConfig
from spectf_jax.pretrained.backbone import resolve_backbone
from spectf_jax.training.loop import subsample

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus

_OVERSAMPLING = 16


def infer_model_config(
    model: "SpecTFPlus", dataset: Dataset, training_mask: np.ndarray, history_mask: np.ndarray
) -> "SpecTFPlus":
    """Returns `model` with inferred fields. Outside `training_mask` it reads only timestamps."""
    panel, config, seasons = dataset.panel, model.config.structure, model.seasons
    max_length = int(panel.steps[history_mask].max()) + 1
    if not seasons:
        limit = min((model.lookback or max_length) / 1.5, config.max_season)
        calendar = [season for season in panel.frequency.seasons if season <= limit]
        detected = [x for x in _detect_season(panel, training_mask, calendar, config) if x <= limit]
        seasons = tuple(sorted(calendar + detected))
    min_steps, steps = (cycles * max(seasons, default=0) for cycles in config.lookback_cycles)
    steps = max(np.clip(steps, *config.lookback_range), min_steps)
    if model.pretrained_models:
        name, revision = resolve_backbone(model.backbone, model.backbone_revision)
        model = model.clone(backbone=name, backbone_revision=revision)
        steps = max(steps, *(x.context_length for x in model.pretrained_models))
    # A power of two, so that series of many lengths share a compiled program.
    steps = 1 << (min(max_length, int(steps)) - 1).bit_length()
    lookback, step_days = model.lookback or max(config.min_lookback, steps), _get_step_days(panel)
    text_lags = model.config.text_lags
    text_lags = dataclasses.replace(text_lags, lag_count=min(text_lags.lag_count, lookback))
    model = model.clone(
        lookback=lookback,
        seasons=seasons,
        members=tuple(base_model.reference for base_model in model.base_models),
        effects=tuple(dict.fromkeys([*model.effects, *model.automatic_effects])),
        config=dataclasses.replace(model.config, text_lags=text_lags),
        category_counts=tuple(map(len, panel.categories)),
        step_days=step_days,
        has_many_years=bool(max_length * step_days >= config.min_years * 365),
        has_many_series=len(np.unique(panel.series[history_mask])) >= config.min_series,
    )
    transforms = [transform for transform in model.transforms if transform.is_applicable(dataset)]
    names = tuple(transform.name for transform in transforms)
    return model.clone(effects=tuple(x.reference for x in transforms), candidate_effects=names)


def _get_step_days(panel: Panel) -> float:
    """Returns the median time between rows. Numbered steps count as weeks."""
    series = np.argmax(np.diff(panel.starts))
    times = panel.times.iloc[panel.starts[series] : panel.starts[series + 1]].head(8192)
    if panel.frequency.unit == "step" or len(times) < 2:
        return 7.0
    return float(f"{max(times.diff().median() / pd.Timedelta(days=1), 1e-6):.2g}")


def _detect_season(
    panel: Panel, mask: np.ndarray, calendar: list[float], config: StructureConfig
) -> list[float]:
    """Returns the longest periodogram peak that is no harmonic of `calendar`, if there is one."""
    signals = []
    for series in subsample(np.unique(panel.series[mask]), config.periodogram_series):
        rows = np.s_[panel.starts[series] : panel.starts[series + 1]]
        changes = np.nan_to_num(
            np.diff(panel.values[rows][mask[rows]][-config.periodogram_steps :])
        )
        if len(changes) >= 48 and changes.std() > 0:
            signals.append(((changes - changes.mean()) / changes.std()).clip(-5, 5))
    if not signals:
        return []
    steps = max(map(len, signals))
    spectra = [np.fft.rfft(x * np.hanning(len(x)), steps * _OVERSAMPLING) for x in signals]
    power = np.sum(np.abs(spectra) ** 2, axis=0)
    floor = scipy.ndimage.median_filter(power[::_OVERSAMPLING], 21).repeat(_OVERSAMPLING)
    is_peak = power == scipy.ndimage.maximum_filter1d(power, 6 * _OVERSAMPLING)
    is_peak &= (power > config.peak_ratio * floor[: len(power)]) & (power > 1e-2 * power.max())
    for cycles in np.flatnonzero(is_peak) / _OVERSAMPLING:  # In the whole signal.
        if cycles >= 4 and not any(_is_harmonic(cycles, steps / season) for season in calendar):
            period = round(steps / cycles)
            return [float(period if abs(steps / period - cycles) < 0.15 else steps / cycles)]
    return []


def _is_harmonic(cycles: float, fundamental: float) -> bool:
    """High harmonics are so dense that they need a closer match."""
    order = round(cycles / fundamental)
    return abs(order * fundamental - cycles) < (0.6 if order <= 8 or fundamental > 16 else 0.2)
