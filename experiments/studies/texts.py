"""The forecast error with and without text, on a directory of data sets.

A data set is a directory with `series.csv` (`unique_id`, `ds`, `y`), `cutoffs.csv` (`unique_id`,
`cutoff`) and either `notes.parquet` or `events.parquet`. A model is fitted once, on the rows up to
the earliest cutoff, and scored by the RMSE of its mean. The horizon is the median distance between
cutoffs, or `--horizon`, which is required where the windows overlap.
"""

import dataclasses
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from experiments.studies.options import StudyOptions
from spectf_jax import EncoderConfig, InputError, ReadOptions, SpecTFPlus, embed
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.data.reading import read_panel
from spectf_jax.data.step_text import list_texts
from spectf_jax.evaluation import backtest, metrics
from spectf_jax.inference.predictor import Predictor
from spectf_jax.text.encoder import MULTILINGUAL

_DEVELOPMENT_FRACTION = 0.3


@dataclasses.dataclass(frozen=True)
class TextSet:
    """A data set whose training and validation rows precede `cutoffs`."""

    dataset: Dataset
    cutoffs: np.ndarray
    horizon: int

    @classmethod
    def from_directory(
        cls, directory: Path, study_options: StudyOptions, encoder: EncoderConfig = MULTILINGUAL
    ) -> "TextSet":
        """Reads and embeds. For development, the cutoffs move to the rows before the first one."""
        text_paths = {
            name: path
            for name in ("notes", "events")
            if (path := directory / f"{name}.parquet").exists()
        }
        options = ReadOptions(missing="unknown")
        numeric_panel = read_panel(directory / "series.csv", False, options).panel
        spacing = int(np.median(np.diff(_find_cutoff_rows(numeric_panel, directory)).clip(min=1)))
        horizon = study_options.horizon or spacing
        panel = read_panel(
            directory / "series.csv",
            text_paths.get("notes", False),
            options,
            events=text_paths.get("events"),
            horizon=horizon,
        ).panel
        cutoffs = _find_cutoff_rows(panel, directory)
        if study_options.development:
            panel = panel.take(np.flatnonzero(panel.time_index <= panel.time_index[cutoffs].min()))
            rows = np.flatnonzero(~np.isnan(panel.values))
            start = np.quantile(panel.time_index[rows], 1 - _DEVELOPMENT_FRACTION)
            remaining_steps = panel.last_rows[panel.series[rows]] - rows
            cutoffs = rows[
                (panel.time_index[rows] >= start)
                & (remaining_steps >= horizon)
                & (remaining_steps % spacing == 0)
            ]
        dataset = Dataset(
            panel, embed(list_texts(panel), encoder), np.zeros(len(panel.values), int)
        )
        return cls(backtest.split_before_cutoffs(dataset, cutoffs), cutoffs, horizon)

    def fit_and_score(self, text: str = "real", **settings: Any) -> tuple[float, SpecTFPlus]:
        """Returns the RMSE and the fitted model, with `real` or `shuffled` text or with `none`."""
        dataset = self.dataset
        if text != "real":
            dataset = dataset.drop_text() if text == "none" else dataset.shuffle_text(0)
        predictor = Predictor.fit(
            SpecTFPlus(self.horizon, **settings), dataset, 0, nonnegative=True
        )
        actual = dataset.panel.get_future_values(self.cutoffs, self.horizon)
        mean = predictor.predict(dataset, self.cutoffs).mean
        return metrics.compute_mse(mean, actual) ** 0.5, predictor.fitted.model


def report_text_datasets(study_options: StudyOptions) -> None:
    """RMSE with real text, with none and with shuffled text, on a directory of data sets."""
    rows = {}
    for directory in _list_dataset_directories(study_options):
        text_set = TextSet.from_directory(directory, study_options)
        errors = {text: text_set.fit_and_score(text)[0] for text in ("real", "none", "shuffled")}
        rows[directory.name] = {"horizon": text_set.horizon} | errors
        rows[directory.name] |= {
            f"{text} / none": errors[text] / errors["none"] for text in ("real", "shuffled")
        }
    study_options.write_table("texts", pd.DataFrame(rows).T)


def report_text_ablations(study_options: StudyOptions) -> None:
    """RMSE on those data sets without each component, or with the fusion, over the full RMSE."""
    members, effects = SpecTFPlus.members, SpecTFPlus.effects

    def exclude_components(components: tuple[Any, ...], *names: str) -> tuple[Any, ...]:
        return tuple(component for component in components if component not in names)

    variants: dict[str, dict[str, Any]] = {
        f"without {name}": {"effects": exclude_components(effects, name)}
        for name in ("events", "new_events", "mentions", "dates", "notes", "outlook")
    }
    variants |= {
        "without the backbone": {"backbone": "none"},
        "without the learner": {"members": exclude_components(members, "learner")},
        "fusion in place of the outlook": {
            "members": (*members, "fusion"),
            "effects": exclude_components(effects, "outlook"),
        },
    }
    columns = {}
    for directory in _list_dataset_directories(study_options):
        text_set = TextSet.from_directory(directory, study_options)
        full_rmse, model = text_set.fit_and_score()
        # Removing an effect that the fit rejected would reproduce the full model.
        skipped_variants = {f"without {name}" for name in effects if name not in model.effects}
        if not text_set.dataset.panel.notes:
            skipped_variants.add("fusion in place of the outlook")
        columns[directory.name] = {
            name: np.nan
            if name in skipped_variants
            else text_set.fit_and_score(**overrides)[0] / full_rmse
            for name, overrides in variants.items()
        }
    study_options.write_table("text_ablations", pd.DataFrame(columns))


def _list_dataset_directories(study_options: StudyOptions) -> Iterator[Path]:
    logging.getLogger("spectf_jax").setLevel(logging.ERROR)
    root = study_options.get_data_path("texts")
    directories = [path.parent for path in sorted(root.glob("*/cutoffs.csv"))] or [root]
    yield from (
        directory
        for directory in directories
        if directory.name in (study_options.datasets or [directory.name])
    )


def _find_cutoff_rows(panel: Panel, directory: Path) -> np.ndarray:
    """Returns the rows of a set's cutoffs, in ascending order."""
    if not (directory / "cutoffs.csv").is_file():
        raise InputError(f"{directory} has no cutoffs.csv, and no subdirectory has one.")
    cutoffs = pd.read_csv(
        directory / "cutoffs.csv", dtype={"unique_id": str}, parse_dates=["cutoff"]
    )
    ids = panel.keys["unique_id"].astype(str).to_numpy()[panel.series]
    rows = pd.DataFrame({"unique_id": ids, "cutoff": panel.times, "row": np.arange(len(ids))})
    cutoffs = cutoffs.astype({"cutoff": panel.times.dtype, "unique_id": rows["unique_id"].dtype})
    matches = pd.merge_asof(
        cutoffs.sort_values("cutoff"), rows.sort_values("cutoff"), on="cutoff", by="unique_id"
    )
    return np.sort(matches["row"].dropna().to_numpy(int))
