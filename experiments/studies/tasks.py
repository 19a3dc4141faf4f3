"""Quantile loss on real tasks against Chronos-2 alone, scored by fev (the `studies` extra)."""

import logging
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.studies.options import StudyOptions
from spectf_jax import Forecaster
from spectf_jax.models.distribution import DECILES, LEVELS
from spectf_jax.pretrained import backbone

_DECILES = [round(level, 1) for level in LEVELS[DECILES].tolist()]
_PEER_CONTEXT_LENGTH = 2048

# Maps a window's history and future covariates to an array (targets, series, horizon, deciles).
Forecast = Callable[[pd.DataFrame, pd.DataFrame], np.ndarray]


def report_tasks(study_options: StudyOptions) -> None:
    """SQL, MASE and coverage on a directory of tasks, or on a fev benchmark's YAML file."""
    logging.getLogger("spectf_jax").setLevel(logging.ERROR)
    rows = {}
    with tempfile.TemporaryDirectory() as temporary_path:
        for name, task in _load_tasks(study_options, Path(temporary_path)):
            scores, peer_scores = (
                _score_forecaster(task, _create_spectf_forecaster(task, study_options)),
                _score_forecaster(task, _create_chronos_forecaster(task)),
            )
            rows[name] = scores | {f"Chronos-2 {key}": value for key, value in peer_scores.items()}
            rows[name]["ratio"] = scores["SQL"] / peer_scores["SQL"]
            print(f"{name}: {rows[name]['ratio']:.3f} of Chronos-2's quantile loss", flush=True)
    table = pd.DataFrame(rows).T
    means = table.filter(like="coverage").mean()
    table.loc["mean"] = {"ratio": np.exp(np.log(table["ratio"]).mean()), **means}
    study_options.write_table("tasks", table)


def _load_tasks(
    study_options: StudyOptions, temporary_directory: Path
) -> Iterator[tuple[str, Any]]:
    import fev

    source = study_options.get_data_path("tasks")
    if source.is_file():
        yield from ((t.task_name, t) for t in fev.Benchmark.from_yaml(source).tasks)
        return
    for row in pd.read_csv(source / "tasks.csv").fillna("").itertuples():
        if study_options.datasets and row.name not in study_options.datasets:
            continue
        frame = pd.read_parquet(source / f"{row.name}.parquet").astype({"unique_id": str})
        if study_options.development:
            steps_to_end = frame.groupby("unique_id").cumcount(ascending=False)
            frame = frame[steps_to_end >= row.horizon * row.windows]
        frame.groupby("unique_id", as_index=False).agg(list).to_parquet(
            temporary_directory / f"{row.name}.parquet"
        )
        task = fev.Task(
            dataset_path=str(temporary_directory / f"{row.name}.parquet"),
            horizon=row.horizon,
            num_windows=row.windows,
            seasonality=row.season,
            id_column="unique_id",
            timestamp_column="ds",
            target="y",
            known_dynamic_columns=[name for name in row.known_cols.split(";") if name],
            past_dynamic_columns=[name for name in row.past_cols.split(";") if name],
            eval_metric="SQL",
            extra_metrics=["MASE"],
            quantile_levels=_DECILES,
        )
        yield row.name, task


def _score_forecaster(task: Any, predict_deciles: Forecast) -> dict[str, float]:
    import datasets
    import fev

    datasets.disable_progress_bars()
    start, predictions, covered = time.perf_counter(), [], []
    for window in task.iter_windows(num_proc=1):
        history, future, _ = fev.convert_input_data(window, "pandas")
        deciles, ground_truth = predict_deciles(history, future), window.get_ground_truth()
        prediction = {}
        for target, target_deciles in zip(task.target_columns, deciles, strict=True):
            columns = {
                str(level): target_deciles[..., index] for index, level in enumerate(_DECILES)
            }
            prediction[target] = datasets.Dataset.from_dict(
                columns | {"predictions": columns["0.5"]}
            )
            actual = np.array(list(ground_truth[target]), float)
            covered.append(
                ((target_deciles[..., 0] <= actual) & (actual <= target_deciles[..., -1]))[
                    ~np.isnan(actual)
                ]
            )
        predictions.append(datasets.DatasetDict(prediction))
    summary = task.evaluation_summary(predictions, "")
    scores = {"SQL": summary["SQL"], "MASE": summary["MASE"]}
    return scores | {"coverage": np.concatenate(covered).mean(), "s": time.perf_counter() - start}


def _create_spectf_forecaster(task: Any, study_options: StudyOptions) -> Forecast:
    """Returns a forecaster that is fitted once, on the first window's history."""
    keys = [task.id_column, task.timestamp_column]
    model = Forecaster(
        task.horizon,
        precision=study_options.precision,
        id_col=keys[0],
        time_col=keys[1],
        target_cols=task.target_columns,
        known_cols=task.known_dynamic_columns,
        past_cols=task.past_dynamic_columns,
        missing="unknown",
    )
    fitted: list[Forecaster] = []

    def predict_deciles(history: pd.DataFrame, future: pd.DataFrame) -> np.ndarray:
        # A forecast starts after a series' last value, so a trailing gap is forward-filled.
        is_last = ~history[keys[0]].duplicated(keep="last")
        targets = task.target_columns
        history.loc[is_last, targets] = history.groupby(keys[0])[targets].ffill()[is_last].fillna(0)
        fitted[:] = fitted or [model.fit(history, False)]
        future_covariates = future if task.known_dynamic_columns else None
        frame = model.predict(history, False, future=future_covariates, quantiles=_DECILES)
        index = pd.Index(history[keys[0]].unique()).get_indexer(frame[keys[0]])
        target = (
            pd.Index(targets).get_indexer(frame["target_name"]) if len(targets) > 1 else 0 * index
        )
        deciles = frame.filter(like="_ql").to_numpy()[np.lexsort((index, target))]
        return deciles.reshape(len(targets), -1, task.horizon, len(_DECILES))

    return predict_deciles


def _create_chronos_forecaster(task: Any) -> Forecast:
    """Returns Chronos-2 in float32, with all covariates and targets, on the last 2,048 steps."""
    peer = backbone.load_backbone(
        *backbone.resolve_backbone(backbone.DEFAULT_BACKBONE, ""), "float32"
    )
    covariates = [*task.past_dynamic_columns, *task.known_dynamic_columns]

    def predict_deciles(history: pd.DataFrame, future: pd.DataFrame) -> np.ndarray:
        combined = pd.concat([history, future], ignore_index=True)
        for name in combined[covariates].select_dtypes(exclude=["number", "bool"]):
            combined[name] = combined.groupby([task.id_column, name])[
                task.target_columns[0]
            ].transform("mean")
        deciles = []
        for target in task.target_columns:
            names = [target, *(name for name in task.target_columns if name != target), *covariates]
            groups = combined.groupby(task.id_column, sort=False)[names]
            rows = np.full(
                (len(groups), len(names), _PEER_CONTEXT_LENGTH + task.horizon), np.nan, np.float32
            )
            for series_rows, (_, group) in zip(rows, groups, strict=True):
                values = group.to_numpy(np.float32)[-rows.shape[-1] :]
                series_rows[:, -len(values) :] = values.T
            context_rows, future_rows = np.split(rows, [_PEER_CONTEXT_LENGTH], axis=-1)
            lengths = _PEER_CONTEXT_LENGTH - np.isnan(context_rows[:, 0]).argmin(axis=1)
            (quantiles,) = peer.forecast_targets(None, [(context_rows, future_rows)], lengths)
            deciles.append(np.sort(quantiles)[..., DECILES])
        return np.array(deciles, float)

    return predict_deciles
