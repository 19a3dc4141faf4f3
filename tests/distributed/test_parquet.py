import pandas as pd
import polars as pl
import pytest

from spectf_jax import InputError
from spectf_jax.distributed.chunked_table import plan_partitions
from spectf_jax.distributed.parquet import ParquetDataset, StagedPartition, stage_chunk
from spectf_jax.tables.options import ReadOptions
from tests import helpers

IDS = {
    "text": pl.Series(["São Paulo", "a/b=c", "north"]),
    "padded": pl.Series(["007", "7", "12"]),
    "integer": pl.Series([3, 2**40, -1]),
    "categorical": pl.Series(["b", "a", "c"], dtype=pl.Categorical),
}


def build_frame(ids):
    dates = pl.DataFrame({"date": pd.date_range("2024-01-01", periods=4).date.tolist()})
    return ids.to_frame("store").join(dates, how="cross").with_row_index("sales")


def read_staged_rows(directory, staging_directory, max_rows):
    dataset = ParquetDataset.from_directory(directory)
    table = plan_partitions(dataset, ReadOptions(id_col="store"), 1, map, max_rows)
    paths = [stage_chunk(chunk, table.plan, staging_directory) for chunk in table.chunks]
    rows = pd.concat(StagedPartition(paths, index)() for index in range(table.plan.partition_count))
    return rows.sort_values("sales")


@pytest.mark.parametrize("ids", IDS)
@pytest.mark.parametrize("keys", [["store"], ["date"], ["date", "store"]])
@pytest.mark.parametrize("max_rows", [5, 100])
def test_polars_partitioned_directory_keeps_rows_and_ids(ids, keys, max_rows, tmp_path):
    expected = build_frame(IDS[ids])
    expected.write_parquet(tmp_path / "in", partition_by=keys)
    actual = read_staged_rows(tmp_path / "in", tmp_path, max_rows)
    assert {name: actual[name].tolist() for name in actual} == expected.to_dict(as_series=False)


@pytest.mark.parametrize("ids", ["text", "padded", "integer"])
def test_ids_only_in_directory_names_are_decoded(ids, tmp_path):
    expected = build_frame(IDS[ids]).to_pandas()
    expected.to_parquet(tmp_path / "run=1/in", partition_cols=["store"])
    actual = read_staged_rows(tmp_path / "run=1/in", tmp_path, 100)
    assert sorted(actual) == ["date", "sales", "store"]
    assert actual["store"].tolist() == expected["store"].tolist()


def test_delta_lake_table_is_rejected(tmp_path):
    build_frame(IDS["text"]).write_parquet(tmp_path / "0.parquet")
    (tmp_path / "_delta_log").mkdir()
    with pytest.raises(InputError, match="Delta Lake"):
        ParquetDataset.from_directory(tmp_path)


def test_dask_frame_needs_no_distributed_package():
    script = """
import sys
sys.modules["distributed"] = None
import dask.dataframe as dd, pandas as pd, spectf_jax
frame = pd.DataFrame({"id": [*"aaabbb"], "date": [*pd.date_range("2024", periods=3)] * 2, "y": 4.5})
model = spectf_jax.Forecaster(2, backbone="none").fit(dd.from_pandas(frame, npartitions=2))
print(model.predict().compute()["SpecTF"].round(1).tolist())
"""
    result = helpers.run_python("-c", script)
    assert result.stdout == "[4.5, 4.5, 4.5, 4.5]\n", result.stderr
