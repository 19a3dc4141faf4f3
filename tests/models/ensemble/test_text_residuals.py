"""The regression of forecast residuals on the latest notes."""

import types

import numpy as np
import pandas as pd
import pytest

from experiments import synthetic
from spectf_jax import SpecTFPlus
from spectf_jax.models.ensemble.lag_features import LagFeatures
from spectf_jax.models.ensemble.transforms.text_residuals import TextResidualRegression
from spectf_jax.text import ngrams
from tests import helpers

ROWS = 600
TRANSFORM = TextResidualRegression.from_model(SpecTFPlus(1))


def fit_texts(texts, trends, target):
    """Fits lead time 1, and returns the state, the lag features and each row's offset."""
    series = helpers.build_weekly_frame(np.zeros(ROWS))
    panel = helpers.build_panel(series, pd.DataFrame({"date": series["date"], "text": texts}))
    features = np.stack([np.zeros(ROWS), np.zeros(ROWS), trends], axis=-1, dtype=np.float32)
    lags = LagFeatures(features[:, None], np.zeros((ROWS, 1)), np.ones((ROWS, 1)))
    cutoffs = np.arange(ROWS)
    sample = types.SimpleNamespace(cutoffs=cutoffs, time_indices=cutoffs, target=target[:, None])
    sample.scored, sample.effective_sample_size = np.ones((ROWS, 1), bool), ROWS
    result = TRANSFORM.fit_windows(panel, sample, lags)
    if result is None:
        return None
    builder = types.SimpleNamespace(dataset=types.SimpleNamespace(panel=panel))
    scores = TRANSFORM.score_cutoffs(TRANSFORM.prepare_lookup(result.arrays, builder), cutoffs)
    return (
        result[:2],
        lags,
        np.asarray(TRANSFORM.compute_offset(result.params, scores, lags))[:, 0],
    )


def test_a_note_that_the_lag_features_predict_adds_less_than_a_contrary_one():
    rng = np.random.default_rng(0)
    trend = rng.choice([-1, 1], ROWS)
    signs = np.where(rng.random(ROWS) < 0.85, trend, -trend)
    texts = np.where(signs > 0, "It will strengthen", "It will weaken")
    (params, _), lags, shift = fit_texts(texts, trend, 2 * signs + rng.normal(0, 0.5, ROWS))
    # The trend predicts 2 x 0.7 of the change, which leaves 0.6, or 3.4 where the note disagrees.
    assert np.mean((shift * signs)[signs == trend]) == pytest.approx(0.6, abs=0.25)
    assert np.mean((shift * signs)[signs != trend]) == pytest.approx(3.4, abs=0.8)
    assert not TRANSFORM.compute_offset(params, np.zeros((ROWS, 1), np.float32), lags).any()


def test_word_pairs_capture_an_interaction():
    rng = np.random.default_rng(0)
    what, when = rng.choice([-1, 1], (2, ROWS))
    texts = [
        f"{'Strengthening' if a > 0 else 'Weakening'} is to be {'over' if b < 0 else 'starting'}."
        for a, b in zip(what, when, strict=True)
    ]
    shift = fit_texts(texts, np.zeros(ROWS), what * when + rng.normal(0, 0.5, ROWS))[2]
    assert np.corrcoef(shift, what * when)[0, 1] > 0.95
    assert "over+weaken" in ngrams.extract_word_ngrams("Weakening is to be over", 5)
    assert "over+weaken" not in ngrams.extract_word_ngrams("Weakening. It is over", 5)


def test_notes_that_predict_nothing_are_left_out():
    rng = np.random.default_rng(0)
    texts = [" ".join(rng.choice(list("abcdefghij"), 5)) for _ in range(ROWS)]
    assert fit_texts(texts, *rng.normal(size=(2, ROWS))) is None


@pytest.mark.parametrize(("lead", "steps"), [(1, (1, 2)), (4, (4,))])
def test_reads_as_many_steps_of_notes_as_their_lead_time_needs(lead, steps):
    dataset = helpers.build_dataset(
        *synthetic.add_advisories(helpers.generate_dataset(effect=0)[0], 0, lead)
    )
    model = SpecTFPlus(helpers.HORIZON, backbone="none", effects=("outlook",))
    assert model.fit(dataset, model.training, 0).final.host_state["outlook"]["steps"] in steps
