import numpy as np
import pandas as pd
import pytest

from experiments.runner import exchange
from experiments.studies import ablations, accuracy, figures
from experiments.studies.options import StudyOptions
from spectf_jax import InputError
from tests import helpers


@pytest.fixture
def study_options(encoder, tmp_path):
    """The demo's synthetic data, with a tiny encoder and two epochs."""

    class QuickStudyOptions(StudyOptions):
        def build_config(self, dataset, overrides):
            return super().build_config(
                dataset,
                {"model": "spectf", "spectf.epochs": 2}
                | overrides
                | {"encoder.name": encoder.name},
            )

    return QuickStudyOptions(tmp_path, ["demo"], ["spectf"], seed_count=2)


def test_accuracy_table_includes_the_published_score(data_dir, encoder, study_options):
    accuracy.report_accuracy(
        type(study_options)(study_options.workdir, ["agriculture"], ["spectf"], 2, 1)
    )
    row = pd.read_csv(study_options.workdir / "accuracy.csv").iloc[0]
    assert row[["published_mse", "horizons", "seeds"]].tolist() == [0.064, 1, 2]
    assert 0 < row["seed_sd"] < row["mse_paper"] < row["mse"]


def test_studies_share_their_runs(study_options, monkeypatch):
    ablations.report_text_controls(study_options)
    assert pd.read_csv(study_options.workdir / "text.csv", index_col=0).iloc[0].nunique() == 3
    run_directories = set(study_options.workdir.glob("runs/*"))
    monkeypatch.setattr(figures, "_SWEEPS", {title: {"as shipped": {}} for title in "abc"})
    figures.plot_fusion(study_options)
    figures.plot_sweeps(study_options)
    assert set(study_options.workdir.glob("runs/*")) == run_directories
    assert {path.stem for path in study_options.workdir.glob("*.png")} == {"fusion", "sweeps"}


def test_external_forecasts_are_scored_on_the_test_windows(tmp_path):
    dataset = helpers.build_dataset(helpers.build_weekly_frame(np.arange(200.0)))
    exchange.export_task(dataset, (2,), tmp_path)
    series, cutoffs = (pd.read_csv(tmp_path / f"{name}.csv") for name in ("series", "cutoffs"))
    naive = cutoffs.assign(forecast=series["y"][cutoffs["cutoff"]].to_numpy())
    forecasts = pd.concat(naive.assign(step=naive["cutoff"] + lead_time) for lead_time in (2, 1))
    scores = exchange.score_forecasts(dataset, (2,), forecasts).loc[2]
    assert scores[["windows", "mse"]].tolist() == pytest.approx(
        [39, 2.5 / np.var(range(140))], rel=1e-4
    )
    with pytest.raises(InputError, match="1 forecasts are missing"):
        exchange.score_forecasts(dataset, (2,), forecasts[1:])
