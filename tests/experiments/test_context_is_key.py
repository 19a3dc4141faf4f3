"""The metric against hand-worked values, and the study on synthetic instances."""

import dataclasses
import types

import numpy as np
import pandas as pd
import pytest

from experiments.data.context_is_key import Instance, ScoringTarget, load_instances
from experiments.studies import context_is_key
from experiments.studies.options import StudyOptions

# The CRPS of each step is 1 - 1/2, 0 and 4 - 1.
PATHS = np.array([[0.0, 2, 2], [2, 2, 6]])
TARGET = ScoringTarget(np.array([1.0, 2, 0]), scale=0.1)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, 0.1 * 3.5 / 3),
        ({"region": (2,)}, 0.1 * (3 + 0.25) / 2),
        # The CRPS of the violations 0 and v against 0 is v / 4.
        ({"upper_bound": 3}, 0.1 * (3.5 / 3 + 10 * 1 / 4)),
        ({"lower_bound": 1.5}, 0.1 * (3.5 / 3 + 10 * 0.5 / 4)),
        ({"step_upper_bounds": {0: 1, 2: 3}}, 0.1 * (3.5 / 3 + 10 * 2 / 4)),
        ({"scale": 100}, 5),
    ],
)
def test_rcrps_matches_hand_worked_values(changes, expected):
    assert dataclasses.replace(TARGET, **changes).compute_rcrps(PATHS) == pytest.approx(expected)


def test_file_has_five_seeds_of_each_task(data_dir):
    instances = load_instances()
    assert pd.Series([x.task for x in instances]).value_counts().tolist() == [5] * 71
    assert sum(x.weight for x in instances) == pytest.approx(5 * 21)
    assert all(np.isfinite(x.target.actual).all() for x in instances)


def test_study_weights_instances_separates_seeds_and_caches_forecasts(tmp_path, monkeypatch):
    fitted_statements = []

    def fit_constant(self, history, statements):
        fitted_statements.append(statements)
        forecast = pd.DataFrame({"SpecTF_ql0.5": [1.0 if statements else 2.0]})
        return types.SimpleNamespace(predict=lambda quantiles: forecast)

    history = pd.DataFrame({"y": [0.0]})
    instances = [
        Instance(task, seed, weight, history, "text", ScoringTarget(np.zeros(1), scale))
        for task, seed, weight, scale in (("a", 1, 1, 1), ("b", 2, 1 / 3, 2), ("a", 3, 1, 0.5))
    ]
    monkeypatch.setattr(context_is_key, "load_instances", lambda: instances)
    monkeypatch.setattr(context_is_key.Forecaster, "fit", fit_constant)
    context_is_key.report_context_is_key(StudyOptions(tmp_path, [], []))
    table = pd.read_csv(tmp_path / "context_is_key.csv", index_col="seeds")
    assert table.loc["1 and 2"].to_dict() == pytest.approx({"no text": 2.5, "text": 1.25})
    assert table.loc["3 to 5"].to_dict() == pytest.approx({"no text": 1, "text": 0.5})
    assert fitted_statements == [[], ["text"]]
