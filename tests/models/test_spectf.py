import jax
import jax.numpy as jnp
import numpy as np
import pytest

from experiments.benchmarks import parity
from spectf_jax import InputError, SpecTF, Window
from spectf_jax.models import interface
from spectf_jax.models.history import compute_seasonal_average
from spectf_jax.models.spectf import layers
from spectf_jax.models.spectf.network import VARIANTS
from spectf_jax.training.loop import init_params

apply = jax.jit(interface.apply_network, static_argnums=0)


def build_window(history):
    history = np.float32(history)
    rng, ones = np.random.default_rng(0), np.ones(len(history), np.float32)
    text = rng.normal(size=(*history.shape, 6)).astype(np.float32)
    calendar = np.zeros((*history.shape, 4), np.float32)
    covariates = np.zeros((*history.shape, 0), np.float32)
    observed = ~np.isnan(history)
    return Window(
        np.nan_to_num(history),
        observed,
        text,
        np.float32(observed),
        calendar,
        covariates,
        0 * ones,
        ones,
    )


@pytest.mark.parametrize("name", ["spectf_even", "spectf_odd"])
def test_matches_the_authors_network(name, parity_dir):
    forecast, gradients = parity.measure_spectf_errors(parity_dir / f"{name}.npz")
    assert forecast < 1e-5
    assert gradients < 1e-4


@pytest.mark.parametrize(("lookback", "horizon"), [(24, 1), (15, 7), (4, 30)])
def test_output_shapes_for_any_lookback_and_horizon(lookback, horizon):
    model = SpecTF(horizon, lookback, dim=3, text_dim=5)
    window = build_window(np.random.default_rng(0).normal(size=(2, lookback)))
    params = init_params(model, window, 0)
    output = apply(model, params, window)
    assert params["attention"]["value"]["weight"].dtype == np.complex64
    assert output.forecast.shape == (2, horizon)
    assert output.before.shape == output.after.shape == (2, lookback // 2 + 1, 3)
    np.testing.assert_allclose(output.attention.sum(-1), np.ones((2, lookback // 2 + 1)), rtol=1e-5)


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_ablation_depends_only_on_its_inputs(variant):
    model = SpecTF(4, 8, dim=4, text_dim=8, variant=variant)
    window = build_window(np.random.default_rng(1).normal(size=(2, 8)))
    params = init_params(model, window, 0)

    def depends_on(**change):
        before, after = (
            apply(model, params, w).forecast for w in (window, window._replace(**change))
        )
        return not np.allclose(before, after, atol=1e-5)

    assert depends_on(text=-window.text) == (variant != "no_text")
    assert depends_on(history=window.history[:, ::-1]) == (variant != "no_series")


def test_an_unknown_variant_is_refused():
    with pytest.raises(InputError, match="not one of"):
        SpecTF(4, variant="none")


def test_the_prior_averages_observed_values_and_repeats_after_one_season():
    window = build_window([[9, 9, 1, 2, np.nan, 3, np.nan, np.nan]])
    prior = compute_seasonal_average(
        window, horizon=7, season=3, cycles=2, fallback=jnp.array([[-1.0]])
    )
    np.testing.assert_allclose(prior, [[2, 2, -1, 2, 2, -1, 2]])


@pytest.mark.parametrize("steps", [6, 7])
def test_the_inverse_transform_ignores_imaginary_parts_that_no_real_signal_has(steps, monkeypatch):
    spectra = []
    monkeypatch.setattr(jnp.fft, "irfft", lambda z, n, **_: spectra.append(z) or jnp.zeros(n))
    layers.irfft(jnp.full(steps // 2 + 1, 1 + 1j), steps)
    assert spectra[0].imag.tolist() == [0, 1, 1, steps % 2]
