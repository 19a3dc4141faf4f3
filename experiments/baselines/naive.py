"""Repeats the last observed value."""

import jax.numpy as jnp

from spectf_jax.data.windows import Window
from spectf_jax.models.history import get_last_value
from spectf_jax.models.interface import Model, Output


class Naive(Model):
    """The random walk baseline."""

    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        last = get_last_value(window.history, window.observed)
        return Output(jnp.repeat(last[:, None], self.horizon, axis=1))


MODEL = Naive
SETTINGS: dict[str, float] = {}
