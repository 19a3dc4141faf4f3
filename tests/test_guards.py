"""Checks that the suite's run-time checks of shapes and rank promotion are enabled."""

import jax.numpy as jnp
import jaxtyping
import numpy as np
import pytest

from spectf_jax import Window
from spectf_jax.models import history


def test_shapes_are_enforced_also_inside_named_tuples():
    with pytest.raises(jaxtyping.TypeCheckError):
        history.get_last_value(np.ones((2, 5)), np.ones((1, 5), bool))
    ones, calendar = np.ones((2, 5)), np.ones((2, 5, 4))
    window = Window(ones, ones > 0, calendar, ones, calendar, calendar, ones[:, 0], ones[:, 0])
    assert history.get_recent_steps(window, 3)[0].shape == (2, 3)
    with pytest.raises(jaxtyping.TypeCheckError):
        history.get_recent_steps(window._replace(notes=ones[:1]), 3)


def test_implicit_rank_promotion_is_an_error():
    with pytest.raises(ValueError, match="rank_promotion"):
        jnp.ones((2, 3)) + jnp.ones(3)
