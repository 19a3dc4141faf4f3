import dataclasses

import jax
import numpy as np
import pandas as pd
import pytest

from experiments.configs import base
from experiments.data import datasets
from experiments.runner import scoring
from spectf_jax import ReadOptions, SpecTFPlus
from spectf_jax.data.windows import Split
from spectf_jax.models.ensemble.structure import infer_model_config
from tests import helpers
from tests.forecaster.saved import make


def fit_and_score(dataset, horizon=helpers.HORIZON, **settings):
    model = SpecTFPlus(horizon, backbone="none", **settings)
    fitted = model.fit(dataset, model.training, 0).final
    cutoffs, actual = scoring.get_test_targets(dataset, horizon)
    return np.mean((fitted.predict_scaled(dataset, cutoffs) - actual) ** 2), fitted


def test_finds_when_a_notice_takes_effect_and_for_how_long(synthetic_dataset):
    dataset = helpers.build_dataset(*synthetic_dataset)
    error, fitted = fit_and_score(dataset)
    assert error < 0.55 * fit_and_score(dataset.drop_text())[0]
    effect = np.abs(np.fft.irfft(fitted.params["transforms"]["notes"]["transfer"][0]).cumsum())
    assert np.flatnonzero(effect > effect.max() / 2).tolist() == [5, 6, 7, 8, 9]


@pytest.mark.parametrize("seed", range(2))
def test_useless_text_costs_nothing(seed):
    dataset = helpers.build_dataset(*helpers.generate_dataset(seed, effect=0))
    error, fitted = fit_and_score(dataset)
    assert not fitted.model.uses_text(fitted.params)
    assert error == pytest.approx(fit_and_score(dataset.drop_text())[0], rel=1e-4)


def test_notes_that_stop_helping_cost_nothing():
    (affected, notes), unaffected = (
        helpers.generate_dataset(),
        helpers.generate_dataset(effect=0)[0],
    )
    dataset = helpers.build_dataset(affected, notes)
    series = affected.where(
        pd.Series(dataset.splits[: len(affected)] == Split.TRAIN), unaffected, axis=0
    )
    dataset = helpers.build_dataset(series, notes)
    error, fitted = fit_and_score(dataset, effects=("notes",))
    assert not fitted.model.uses_text(fitted.params)
    assert error == pytest.approx(fit_and_score(dataset.drop_text())[0], rel=1e-4)


def test_text_halves_the_error_on_the_planted_set(data_dir):
    config = base.build_config("planted", str(data_dir / "planted/series.csv"), (8,))
    config.data.notes = str(data_dir / "planted/notes.csv")
    dataset = datasets.load(config)
    none = fit_and_score(dataset.drop_text())[0]
    assert fit_and_score(dataset)[0] < 0.5 * none
    assert fit_and_score(dataset.shuffle_text(0))[0] < 1.03 * none


def test_uses_a_future_covariate():
    rng = np.random.default_rng(0)
    series = helpers.generate_dataset(effect=0)[0].assign(promotion=rng.random(500) < 0.15)
    series["sales"] += 200 * series["promotion"]
    with_covariate = helpers.build_dataset(series, options=ReadOptions(known_cols="promotion"))
    without_covariate = helpers.build_dataset(series.drop(columns="promotion"))
    assert fit_and_score(with_covariate)[0] < 0.25 * fit_and_score(without_covariate)[0]


def test_gives_weight_to_a_cycle_that_follows_no_calendar():
    periods = 18 * np.exp(0.4 * np.sin(np.arange(500) / 60))
    noise = np.random.default_rng(0).normal(0, 0.1, 500)
    dataset = helpers.build_dataset(
        helpers.build_weekly_frame(np.sin(np.cumsum(2 * np.pi / periods)) + noise)
    )
    error, fitted = fit_and_score(dataset, members=("statistical",))
    assert fitted.params["statistical"]["weights"][-5:-3].sum(axis=0).min() > 0.5
    assert error < 0.5  # The mean's is 1.


def test_the_fusion_learns_what_the_statistical_model_cannot():
    """The series is an autoregression with a coefficient of -0.9 at lag 9."""
    values = np.random.default_rng(0).normal(size=(20, 500))
    for step in range(9, 500):
        values[:, step] -= 0.9 * values[:, step - 9]
    frames = [helpers.build_weekly_frame(row).assign(unique_id=n) for n, row in enumerate(values)]
    dataset = helpers.build_dataset(pd.concat(frames))
    baseline_error, fusion_error = (
        fit_and_score(dataset, 4, seasons=(52.0,), members=(name,))[0]
        for name in ("statistical", "fusion")
    )
    assert fusion_error < 0.6 * baseline_error


def test_the_fit_never_reads_the_test_rows(synthetic_dataset):
    dataset = helpers.build_dataset(*synthetic_dataset)
    values = np.where(dataset.splits == Split.TEST, 7.0, dataset.panel.values)
    altered = dataclasses.replace(dataset, panel=dataclasses.replace(dataset.panel, values=values))
    original, changed = fit_and_score(dataset)[1].params, fit_and_score(altered)[1].params
    assert "notes" in original["transforms"]
    jax.tree.map(np.testing.assert_array_equal, original, changed)


def test_the_held_out_model_does_not_depend_on_the_validation_rows():
    tables = make.build_tables("notes_events_promo_categories_gaps")

    def fit_held_out(series, text, events):
        options = ReadOptions(known_cols="promo")
        dataset = helpers.build_dataset(series, text, options, events)
        model = SpecTFPlus(helpers.HORIZON, backbone="none")
        return model.fit(dataset, model.training, 0).held_out, dataset

    original, dataset = fit_held_out(**tables)
    assert {"inputs", "events", "notes"} <= set(original.model.effects)
    series, text, events = (tables[name].copy() for name in ("series", "text", "events"))
    last = dataset.panel.times[dataset.splits == Split.TRAIN].max()
    # The notes must go on helping, as the validation rows do decide whether they are kept.
    series["sales"] += (series["date"] > last) * 20 * np.sin(series.index * 2 * np.pi / 5)
    text.loc[text.index[text["date"] > last][::8], "text"] = "The mills will pause."
    events.loc[events.index[events["date"] > last][::4], "title"] = "A flood"
    changed = fit_held_out(series, text, events)[0]

    # Stacking may drop a base model.
    assert original.model.clone(members=("learner",)) == changed.model.clone(members=("learner",))
    assert not np.array_equal(original.params["weights"], changed.params["weights"])
    for name in original.params.keys() & changed.params.keys() - {"weights", "calibration"}:
        jax.tree.map(np.testing.assert_array_equal, original.params[name], changed.params[name])
    jax.tree.map(
        np.testing.assert_array_equal,
        *((x.scaling, x.projection, x.host_state) for x in (original, changed)),
    )


@pytest.mark.parametrize(
    ("period", "expected"), [(17, [17]), (9.4, [9.4]), (365.25 / 14, []), (1e9, [])]
)
def test_finds_a_season_that_the_calendar_lacks(period, expected):
    time, noise = np.arange(600), np.random.default_rng(0).normal(size=600)
    dataset = helpers.build_dataset(
        helpers.build_weekly_frame(3 * np.sin(2 * np.pi * time / period) + noise)
    )
    model = infer_model_config(SpecTFPlus(4, backbone="none"), dataset, *np.ones((2, 600), bool))
    assert model.seasons == pytest.approx([*expected, 365.25 / 7], rel=0.005)
    assert model.lookback == 1024
