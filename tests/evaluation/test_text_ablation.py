import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster, SpecTFPlus
from spectf_jax.evaluation import text_ablation
from spectf_jax.evaluation.text_ablation import Change
from spectf_jax.report.verdict import compute_verdict
from tests import helpers


@pytest.fixture(scope="module")
def text_effect(fitted_forecaster):
    return fitted_forecaster.text_effect()


@pytest.fixture
def fit_calls(monkeypatch):
    """Records the data set of each fit."""
    datasets, fit = [], SpecTFPlus.fit

    def record_fit(model, dataset, *arguments):
        datasets.append(dataset)
        return fit(model, dataset, *arguments)

    monkeypatch.setattr(SpecTFPlus, "fit", record_fit)
    return datasets


def test_report_verdict_equals_that_of_text_effect(fitted_forecaster, text_effect, fit_calls):
    verdict = compute_verdict(fitted_forecaster)
    assert len(fit_calls) == 3  # With the text, without it, and with it shuffled.
    assert verdict.effect.gain_after_delay is None
    for name in ("verdict", "change", "change_vs_misaligned", "windows"):
        assert getattr(verdict.effect, name) == getattr(text_effect, name)
    assert verdict.sentence.startswith("The notes help")


@pytest.mark.parametrize("has_notes", [False, True])
def test_absent_or_rejected_text_needs_no_fit_for_the_report(has_notes, encoder, fit_calls):
    series, notes = helpers.generate_dataset(effect=0)
    model = Forecaster(helpers.HORIZON, encoder=encoder).fit(series, notes if has_notes else None)
    verdict = compute_verdict(model)
    assert len(fit_calls) == 1
    assert "leaves them out" in verdict.sentence if has_notes else verdict is None


def test_predictive_text_helps(text_effect):
    effect = text_effect
    assert effect.verdict == "helps"
    assert effect.change.low < effect.change.estimate < effect.change.high < 0
    assert effect.gain_after_delay > 0.5
    assert "helps" in str(effect)


def test_uninformative_text_is_unused(encoder):
    effect = Forecaster(helpers.HORIZON, encoder=encoder).text_effect(
        *helpers.generate_dataset(effect=0)
    )
    assert (effect.verdict, effect.used) == ("cannot tell", False)


def test_notes_whose_effect_reverses_hurt_and_need_no_control(encoder, fit_calls):
    series, notes = helpers.generate_dataset()
    reversed_series = helpers.generate_dataset(effect=-4.0)[0]
    series = pd.concat([series[:300], reversed_series[300:]])
    model = Forecaster(helpers.HORIZON, encoder=encoder)
    effect = model.text_effect(series, notes, diagnostics=False)
    assert (effect.verdict, effect.change_vs_misaligned) == ("hurts", None)
    assert "misaligned" not in str(effect)
    with_text, without_text = fit_calls
    assert with_text.forecast_table is without_text.forecast_table


def test_notes_with_early_timestamps_lose_their_gain_when_delayed(encoder):
    data = helpers.generate_dataset(delay=1, duration=1, effect=8.0, notice_rate=0.5)
    effect = Forecaster(1, encoder=encoder).text_effect(*data)
    assert effect.verdict == "helps"
    assert "dates are not early" in str(effect)


def test_relative_change_is_at_least_minus_one():
    panel = helpers.build_panel(helpers.build_weekly_frame(np.ones(8)))
    change = Change.from_errors(
        np.zeros(8), np.array([9.0, 0, 0, 0, 0, 0, 0, 0]), panel, np.arange(8), 1
    )
    assert change.estimate == change.low == -1
    assert change.high > 0


def test_shuffled_notes_move_between_series():
    """Within a short series, a later note would leak its future values."""
    series = pd.concat(
        helpers.build_weekly_frame(np.ones(10)).assign(id=name) for name in "abcdefgh"
    )
    panel = helpers.build_panel(series.assign(text="About " + series["id"]), horizon=0)
    notes = panel.shuffle_notes(np.zeros(80, int), 0).notes
    source_series = np.array([notes.text_index[notes.get_indices(row)][0] for row in range(80)])
    assert np.bincount(source_series).tolist() == [10] * 8
    assert (source_series == panel.series).mean() < 0.3


def test_a_large_panel_is_scored_on_a_sample_of_the_series_with_text(monkeypatch):
    monkeypatch.setattr(text_ablation, "_MAX_WINDOW_COUNT", 12)
    series = pd.concat(helpers.build_weekly_frame(np.ones(40)).assign(id=x) for x in range(30))
    dataset = helpers.build_dataset(series.assign(text=np.where(series["id"] == 17, "Open", None)))
    dataset, cutoffs = text_ablation._split_text_period(dataset, 2, None, None, seed=0)
    assert dataset.panel.series[cutoffs].tolist() == [17] * 12
