import pandas as pd
import pytest

from experiments.configs import hurricanes as config_file
from experiments.data import datasets, hurricanes
from experiments.runner import summary
from spectf_jax.data.windows import Split

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_the_conversion_gives_the_reference_series_and_notes(data_dir):
    series, notes = hurricanes.read_tables()
    directory = data_dir / "texts/hurricanes"
    expected = pd.read_csv(directory / "series.csv", parse_dates=["ds"])
    assert series.to_numpy().tolist() == expected.to_numpy().tolist()
    merged = pd.read_parquet(directory / "notes.parquet").merge(notes, "outer", ["unique_id", "ds"])
    assert (merged["text_x"] == merged["text_y"]).sum() >= len(merged) - 3


def test_storms_are_assigned_to_splits_by_start_time_and_scored_from_their_first_step(
    data_dir, tmp_path
):
    config = config_file.get_config()
    config.update(model="naive", text="none")
    dataset = datasets.load(config)
    rows = pd.DataFrame({"split": dataset.splits, "time": dataset.panel.times})
    storms = rows.groupby(dataset.panel.series)
    assert storms["split"].nunique().eq(1).all()
    assert storms.first().sort_values(["time", "split"])["split"].is_monotonic_increasing
    test_lengths = storms.size()[storms["split"].first() == Split.TEST]
    assert (len(test_lengths), test_lengths.min() < 24) == (16, True)
    values = pd.Series(dataset.panel.values).groupby(dataset.panel.series)
    observed_mask = pd.concat([values.shift(-step) for step in range(1, 5)], axis=1).notna()
    expected = (observed_mask.all(axis=1) & (dataset.splits == Split.TEST)).sum()
    assert summary.run_config(config, tmp_path)["windows"].item() == expected
