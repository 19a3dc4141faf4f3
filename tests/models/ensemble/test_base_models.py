"""Each base model alone, compared with NumPy."""

import types

import jax
import numpy as np
import pytest

from spectf_jax import Chronos2, SpecTFPlus
from spectf_jax.compilation import run_method
from spectf_jax.data.windows import Window
from spectf_jax.models.distribution import LEVELS, MEDIAN
from spectf_jax.models.ensemble.base_models import spectral_fusion
from spectf_jax.models.ensemble.base_models.base import DatasetStatistics
from spectf_jax.models.ensemble.base_models.chronos import ChronosModel, predict_with_backbone
from spectf_jax.models.ensemble.lag_features import LagRidge
from spectf_jax.models.ensemble.model import EnsembleState, apply_transforms
from spectf_jax.models.ensemble.module import BASE_MODELS

WINDOWS, STEPS, HORIZON, LAG_COUNT = 256, 64, 4, 8
WEEK = np.array([0, 4, 8, 4, 0, -8, -8])
KEY = jax.random.key(0)


def draw_weeks(seed):
    """Returns the context and the future of noisy weekly cycles, every other one tripled."""
    rng = np.random.default_rng(seed)
    time = np.arange(STEPS + HORIZON) + rng.integers(7, size=(WINDOWS, 1))
    sizes = np.resize([1, 3], (WINDOWS, 1))
    values = 100 + sizes * (WEEK[time % 7] + rng.normal(size=time.shape))
    return np.split(np.float32(values), [STEPS], axis=1)


def build_inputs(context, covariates=None):
    """Returns a batch and its window, both in the user's units."""
    context, rng = np.float32(context), np.random.default_rng(0)
    batch, steps = context.shape

    def build_zeros(*shape):
        return np.zeros((batch, *shape), np.float32)

    covariates = build_zeros(steps + HORIZON, 0) if covariates is None else np.float32(covariates)
    text = rng.normal(size=(batch, LAG_COUNT, 3)).astype(np.float32)
    notes = (
        text,
        build_zeros(LAG_COUNT) + np.float32(np.arange(LAG_COUNT) % 2),
        build_zeros(LAG_COUNT, 4),
    )
    window = Window(
        np.nan_to_num(context),
        ~np.isnan(context),
        *notes,
        covariates,
        build_zeros(),
        build_zeros() + 1,
    )
    model = SpecTFPlus(HORIZON, effects=(), backbone="none")
    adjusted = apply_transforms(EnsembleState({}, model), window)[0]
    return adjusted._replace(
        values=window.history, future_covariates=covariates, target=None
    ), window


@pytest.fixture(scope="module")
def models(backbone):
    settings = {"members": tuple(BASE_MODELS), "backbone": backbone, "precision": "float32"}
    config = {"text_lags": {"lag_count": LAG_COUNT}}
    return {
        x.name: x
        for x in SpecTFPlus(HORIZON, seasons=(7.0,), config=config, **settings).base_models
    }


def extract_features(model, inputs):
    return jax.device_get(run_method(model.extract_features, model.select_inputs(*inputs)))


def predict(model, params, inputs):
    if isinstance(model, ChronosModel):
        lengths = np.full(len(inputs[0].values), inputs[0].values.shape[1])
        return predict_with_backbone([model], None, inputs[0], lengths)[0]
    return run_method(model.predict, params, extract_features(model, inputs))


def build_sample(context, future):
    return types.SimpleNamespace(
        target=future,
        scored=np.ones(future.shape, bool),
        time_indices=np.arange(len(context)),
        has_min_history=np.ones(len(context), bool),
        effective_sample_size=len(context),
        get_features=lambda model: extract_features(model, build_inputs(context)),
    )


def fit(model, context, future):
    return model.fit(build_sample(context, future), SpecTFPlus.training, 0)


@pytest.mark.parametrize("name", BASE_MODELS)
def test_every_base_model_starts_with_a_usable_forecast_and_a_prior(models, name):
    model, context = models[name], draw_weeks(0)[0]
    context[0, :-1], context[1], context[2, ::3] = np.nan, 7, np.nan
    inputs = build_inputs(context)
    actual = predict(model, model.init_params(extract_features(model, inputs), KEY), inputs)
    assert actual.quantiles.shape == (WINDOWS, HORIZON, len(LEVELS))
    assert np.isfinite(actual.quantiles).all()
    assert (np.diff(actual.quantiles) >= -1e-4).all()
    np.testing.assert_allclose(actual.quantiles[1], 7, atol=1e-3)
    assert np.abs(actual.mean[2:] - 100).max() < 60
    priors = [model.get_prior_weight(DatasetStatistics(days, 50, 50)) for days in (1e-3, 1, 365)]
    if name == "gaussian_process":  # It outweighs all the others, on the series that it fits.
        assert priors == [model.config.gaussian_process.prior_weight] * 3
    else:
        assert all(0 < prior <= 1 for prior in priors)


@pytest.mark.parametrize("name", ["statistical", "learner"])
def test_a_fit_comes_near_the_noise_and_holds_its_level_in_each_kind_of_series(models, name):
    model, (context, future) = models[name], draw_weeks(1)
    actual = jax.device_get(predict(model, fit(model, *draw_weeks(0)), build_inputs(context)))
    low, high = (actual.quantiles[..., np.isclose(LEVELS, x).argmax()] for x in (0.1, 0.9))
    for kind, noise in ((np.s_[::2], 1), (np.s_[1::2], 3)):
        assert np.sqrt(np.mean((actual.mean - future)[kind] ** 2)) < 1.3 * noise
        assert 0.7 < ((low < future) & (future < high))[kind].mean() < 0.9


def test_the_statistical_model_is_a_weighted_sum_with_scaled_errors_around_it(models):
    model, inputs, rng = (
        models["statistical"],
        build_inputs(draw_weeks(0)[0]),
        np.random.default_rng(0),
    )
    candidates, scale = extract_features(model, inputs)
    weights = rng.dirichlet(np.ones(candidates.differences.shape[1]), 2).T.astype(np.float32)
    params = model.init_params() | {"weights": weights, "growth": np.float32([1, 2, 3, 4])}
    actual = predict(model, params, inputs)
    for step, column in ((0, 0), (-1, 1)):
        mean = (
            candidates.reference[:, step] + candidates.differences[..., step] @ weights[:, column]
        )
        errors = np.outer(scale[:, step] * params["growth"][step], params["shape"])
        np.testing.assert_allclose(actual.quantiles[:, step], mean[:, None] + errors, atol=1e-3)


def test_the_lag_ridge_recovers_weights_that_change_with_the_lead_time():
    features = np.random.default_rng(0).normal(3, 2, size=(20000, 4)).astype(np.float32)
    features[:, 3] = 5
    step, _, other, _ = features.T
    target = 1 + 0.5 * other - 0.25 * other * step
    ridge = LagRidge.fit(features, target, len(target), config := SpecTFPlus.config.global_model)
    changed = np.where(np.arange(4) == 3, 1e6, features)  # A constant feature is ignored.
    np.testing.assert_allclose(
        ridge.predict(ridge.standardize_features(changed, config)), target, atol=0.2
    )


def test_the_global_model_adds_a_networks_median_to_its_regression(models):
    model, inputs = models["learner"], build_inputs(draw_weeks(0)[0])
    lags, params = extract_features(model, inputs), fit(model, *draw_weeks(0))
    ridge = LagRidge(**params["linear"])
    scores = ridge.standardize_features(lags.features, model.config.global_model)

    def apply_dense(number, x):
        layer = params["network"][f"Dense_{number}"]
        return x @ layer["kernel"] + layer["bias"]

    hidden = apply_dense(0, scores).clip(min=0)
    median = apply_dense(2, hidden + apply_dense(1, hidden).clip(min=0))[..., 0]
    assert median.any()
    by_step = ridge.weights[:, 0] + scores[..., :1] * ridge.weights[:, 1]
    expected = lags.location + lags.scale * ((scores * by_step).sum(-1) + ridge.intercept + median)
    np.testing.assert_allclose(
        predict(model, params, inputs).quantiles[..., MEDIAN], expected, rtol=1e-5
    )


@pytest.mark.parametrize("name", ["learner", "fusion"])
def test_a_network_with_too_few_examples_is_left_out(models, name):
    sample = build_sample(*draw_weeks(0))
    sample.scored[5:] = False
    assert models[name].fit(sample, SpecTFPlus.training, 0) is None


def test_the_fusion_shifts_the_statistical_forecast_and_attends_only_to_steps_with_notes(models):
    model, inputs = models["fusion"], build_inputs(draw_weeks(0)[0])
    features = extract_features(model, inputs)
    params = model.init_params(features, KEY)
    base = jax.device_get(
        predict(models["statistical"], models["statistical"].init_params(), inputs)
    )
    np.testing.assert_allclose(predict(model, params, inputs).quantiles, base.quantiles, rtol=1e-5)

    params["correction"]["gain"] = np.float32(1)
    values = np.hstack([inputs[0].values[:, -LAG_COUNT:], base.mean])
    scale = np.hypot(values.std(axis=1), features[0].candidates.volatility)[:, None]
    fusion_inputs = spectral_fusion.FusionInputs(
        (values - values.mean(1, keepdims=True)) / scale, *features[1][1:]
    )
    network = spectral_fusion.FusionCorrection(HORIZON, model.config.fusion)
    output = jax.device_get(jax.jit(network.apply)({"params": params["correction"]}, fusion_inputs))
    assert np.abs(output.forecast).max() > 0.01
    expected = base.quantiles + (output.forecast * scale)[..., None]
    np.testing.assert_allclose(predict(model, params, inputs).quantiles, expected, atol=1e-2)
    assert not output.attention[..., ::2].any()
    np.testing.assert_allclose(output.attention.sum(-1), 1, rtol=1e-5)


@pytest.fixture(scope="module")
def chronos(backbone):
    """Returns a function that gives the sorted quantiles of each group's first row."""
    network, variables = Chronos2.from_pretrained(backbone)

    def predict_quantiles(context, future=np.nan):
        future = np.broadcast_to(future, (*context.shape[:2], HORIZON))
        return np.sort(network.apply(variables, np.float32(context), np.float32(future))[:, 0])

    return predict_quantiles


def test_the_chronos_model_is_the_backbone_with_gaps_and_covariates(models, chronos):
    context = draw_weeks(0)[0][:2]
    context[:, 50:53] = np.nan
    covariates = np.random.default_rng(0).normal(size=(2, STEPS + HORIZON))
    rows = np.stack(
        [np.pad(context, [(0, 0), (0, HORIZON)], constant_values=np.nan), covariates], axis=1
    )
    expected = chronos(*np.split(rows, [STEPS], axis=-1))
    model, inputs = models["pretrained"], build_inputs(context, covariates[..., None])
    pure = jax.jit(lambda params, batch: predict_with_backbone([model], params, batch, None)[0])(
        model.load_backbone().params, inputs[0]
    )
    for actual in (predict(model, None, inputs), pure):
        np.testing.assert_allclose(actual.quantiles, expected, rtol=1e-4)


def test_the_chronos_model_ignores_a_constant_covariate(models, chronos):
    context, covariates = draw_weeks(0)[0][:2], np.zeros((2, STEPS + HORIZON, 1))
    covariates[:, -2] = 30
    actual = predict(models["pretrained"], None, build_inputs(context, covariates))
    np.testing.assert_allclose(actual.quantiles, chronos(context[:, None]), rtol=1e-4)


def test_the_recent_model_takes_logarithms_of_its_context_unless_it_is_negative(models, chronos):
    model = models["pretrained_recent"]
    context = np.exp(np.random.default_rng(0).normal(0, 0.5, (2, 2 * model.context_length)))
    context[0, -40:] *= 2  # A series that is not falling takes its offset from its mean.
    context[1] -= 1
    actual, recent = (
        predict(model, None, build_inputs(context)).quantiles,
        context[:, None, -model.context_length :],
    )
    offset = model.config.chronos.log_offset * recent[0].mean()
    expected = np.exp(chronos(np.log(recent[:1] + offset))) - offset
    np.testing.assert_allclose(actual[:1], expected, rtol=1e-3, atol=1e-3)
    np.testing.assert_allclose(actual[1:], chronos(recent[1:]), atol=1e-3)
