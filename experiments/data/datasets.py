"""Loads a config's data and splits it by the benchmark's protocol."""

import functools
import hashlib
from pathlib import Path

import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from experiments import synthetic
from experiments.data import sources
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.panel import Panel
from spectf_jax.data.reading import read_panel
from spectf_jax.data.step_text import list_texts
from spectf_jax.data.windows import Split
from spectf_jax.devices import has_bfloat16
from spectf_jax.errors import InputError
from spectf_jax.hosts import Hosts
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import read_table
from spectf_jax.text.encoder import EncoderConfig, embed
from spectf_jax.text.loading import get_embedding_width

TEXT_MODES = ("real", "shuffled", "none")


def load(config: ConfigDict, *, embedded: bool = True, with_events: bool = True) -> Dataset:
    """Reads, splits and, if there is text to use, embeds. Only SpecTF+ needs events."""
    if config.text not in TEXT_MODES:
        raise InputError(f"text must be one of {', '.join(TEXT_MODES)}, not {config.text!r}.")
    panel = _read_config_panel(config.data, with_events)
    splits = assign_splits(panel, config.data.split_by_series)
    if not uses_text(config, panel):
        return Dataset(panel.drop_notes(), None, splits)
    dataset = Dataset(panel, None, splits)
    return add_embeddings(dataset, config) if embedded else dataset


def uses_text(config: ConfigDict, panel: Panel) -> bool:
    """Returns whether `panel` has notes and `config` asks for them."""
    return config.text != "none" and panel.notes is not None


def add_embeddings(dataset: Dataset, config: ConfigDict) -> Dataset:
    """Returns `dataset` with the embeddings of its texts."""
    texts, encoder = list_texts(dataset.panel), build_encoder_config(config)
    embeddings = embed(texts, encoder, progress=True, hosts=Hosts.from_runtime())
    return Dataset(dataset.panel, embeddings, dataset.splits)


def add_zero_embeddings(dataset: Dataset, config: ConfigDict) -> Dataset:
    """Returns `dataset` with zeros in the shape of its embeddings."""
    width = get_embedding_width(ModelSource.from_name(config.encoder.name))
    embeddings = np.zeros((len(list_texts(dataset.panel)), width), np.float32)
    return Dataset(dataset.panel, embeddings, dataset.splits)


def build_encoder_config(config: ConfigDict) -> EncoderConfig:
    """Returns the encoder's config. It queries the devices, so call it after hosts have joined."""
    settings = config.encoder.to_dict()
    if settings["precision"] == "auto":
        settings["precision"] = "bfloat16" if has_bfloat16() else "float32"
    return EncoderConfig(**settings)


def compute_checksum(dataset: Dataset) -> str:
    """Returns a digest of the values, dates, covariates, notes and split."""
    panel = dataset.panel
    arrays = [panel.values, pd.DatetimeIndex(panel.times).asi8, panel.starts, dataset.splits]
    digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays))
    if panel.future_covariates.size or panel.past_covariates.size:
        digest.update(panel.future_covariates.tobytes() + panel.past_covariates.tobytes())
        digest.update(repr((panel.future_covariates.shape, panel.categories)).encode())
    if panel.notes:
        digest.update(panel.notes.spans.tobytes() + panel.notes.text_index.tobytes())
        digest.update("\0".join(panel.notes.texts).encode())
    return digest.hexdigest()


def truncate_dataset(dataset: Dataset, fraction: float, by_series: bool = False) -> Dataset:
    """Returns the first `fraction` of the rows, without test rows, with new splits."""
    time_index, time_count = _compute_time_indices(dataset.panel, by_series)
    panel = dataset.panel.take(
        np.flatnonzero((time_index < fraction * time_count) & (dataset.splits != Split.TEST))
    )
    return Dataset(panel, dataset.embeddings, assign_splits(panel, by_series))


def _compute_time_indices(panel: Panel, by_series: bool) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's step, or its series' rank by start if `by_series`, and their count."""
    if by_series:
        ids = panel.keys.drop(columns="target_name", errors="ignore")  # Targets share a split.
        id_indices, names = pd.MultiIndex.from_frame(ids).factorize()
        start_times = pd.Series(panel.times).groupby(id_indices[panel.series]).min()
        order = start_times.rank(method="first").to_numpy(int) - 1
        return order[id_indices[panel.series]], np.array(len(names))
    return panel.steps, np.diff(panel.starts)[panel.series]


def assign_splits(panel: Panel, by_series: bool = False) -> np.ndarray:
    """Returns each row's split: the first 70% train and the last 20% test, each rounded down."""
    time_index, time_count = _compute_time_indices(panel, by_series)
    is_test = time_index >= time_count - time_count * 2 // 10
    return np.select(
        [time_index < time_count * 7 // 10, is_test], [Split.TRAIN, Split.TEST], Split.VALIDATION
    )


def _read_config_panel(data: ConfigDict, with_events: bool) -> Panel:
    read = functools.partial(read_panel, notes_as_events=with_events)
    if data.series == "synthetic":
        return read(*synthetic.generate(synthetic.Family(), seed=0)).panel
    if data.series == "hurricanes":
        from experiments.data import hurricanes  # Its reader is slow to import.

        return read(*hurricanes.read_tables()).panel
    if not data.series:
        raise InputError("This config reads your own copy of the data: set --config.data.series.")
    path = sources.locate_file(data.series)
    series = _read_series_directory(path) if path.is_dir() else path
    notes = [
        read_table(sources.locate_file(name), "notes").frame for name in _split_names(data.notes)
    ]
    options = ReadOptions(
        id_col=_split_names(data.id_col),
        time_col=_split_names(data.time_col),
        target_cols=_split_names(data.targets),
        known_cols=_split_names(data.known_cols),
        past_cols=_split_names(data.past_cols),
        duplicates=data.duplicates or None,
    )
    panel, columns, _ = read(series, pd.concat(notes) if notes else None, options)
    if data.start:
        panel = panel.take(np.flatnonzero(panel.times >= data.start))
    if data.file_order:
        dates = pd.to_datetime(read_table(series, "series").frame[columns.time])
        panel = panel.take(pd.Index(panel.times).get_indexer(dates))
    return panel


def _split_names(names: str) -> tuple[str, ...]:
    return tuple(names.split(",")) if names else ()


def _read_series_directory(directory: Path) -> pd.DataFrame:
    files = sorted(directory.glob("*.csv"))
    if not files:
        raise InputError(f"The directory {directory} has no CSV files.")
    return pd.concat(read_table(file, "series").frame.assign(unique_id=file.stem) for file in files)
