"""Forecast time series from their past and from dated text."""

from spectf_jax.data.windows import Window
from spectf_jax.errors import InputError
from spectf_jax.evaluation.verdict import TextEffect
from spectf_jax.forecaster.api import Forecaster
from spectf_jax.forecaster.backtests import Backtest
from spectf_jax.forecaster.explanation import Explanation
from spectf_jax.forecaster.pure import JaxInputs
from spectf_jax.models.plus.model import SpecTFPlus
from spectf_jax.models.spectf.network import SpecTF
from spectf_jax.pretrained.chronos import Chronos2
from spectf_jax.tables.options import ReadOptions
from spectf_jax.text.encoder import EncoderConfig, embed

__all__ = [
    "Backtest",
    "Chronos2",
    "EncoderConfig",
    "Explanation",
    "Forecaster",
    "InputError",
    "JaxInputs",
    "ReadOptions",
    "SpecTF",
    "SpecTFPlus",
    "TextEffect",
    "Window",
    "embed",
]
