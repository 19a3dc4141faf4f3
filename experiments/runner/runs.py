"""Executes runs of one model, horizon and seed each, and caches their results on disk."""

import dataclasses
import datetime
import functools
import hashlib
import importlib.metadata
import json
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
import tqdm
from ml_collections import ConfigDict

import experiments
import spectf_jax
from experiments.data import datasets
from experiments.runner import registry, scoring
from experiments.runner.horizons import fit_with_shared_program
from spectf_jax.data.dataset import Dataset
from spectf_jax.errors import InputError
from spectf_jax.files import parse_local_path, replace_atomically
from spectf_jax.hosts import Hosts
from spectf_jax.inference import checkpoint
from spectf_jax.models.ensemble.module import SpecTFPlus
from spectf_jax.models.interface import FittedModel

_PACKAGES = ("spectf-jax", "jax", "flax", "optax", "numpy")


@dataclasses.dataclass(frozen=True)
class Run:
    """One fit and its scores.

    Attributes:
        model: A name in the registry.
        horizon: Steps to forecast.
        seed: Of the initial weights, the batch order and any shuffling of the notes.
        settings: The model's fields and training settings.
        data_fraction: The fraction of each series to use. At most 0.8 excludes the test rows.
    """

    model: str
    horizon: int
    seed: int
    settings: dict[str, Any]
    data_fraction: float = 1.0


def list_runs(config: ConfigDict) -> list[Run]:
    """Returns a run for each model, seed and horizon of `config`."""
    names = config.model.split(",")
    for name in names:
        registry.register_model(name)
    if min(config.horizons) < 1 or min(config.seeds) < 0:
        raise InputError("Horizons must be positive, and seeds must not be negative.")
    return [
        Run(name, horizon, seed, _get_settings(config, name))
        for name in names
        for seed in config.seeds
        for horizon in config.horizons
    ]


def _get_settings(config: ConfigDict, name: str) -> dict[str, Any]:
    """Returns the section `name` of `config`, or the defaults of a model that has none."""
    section = config.get(name)
    return registry.get_default_settings(name) if section is None else section.to_dict()


class Experiment:
    """A config's data set, and the directory that caches its runs."""

    def __init__(self, config: ConfigDict, workdir: Path) -> None:
        self.config = config
        self._workdir = parse_local_path(workdir)
        self.dataset = _load_dataset(config)
        uses_text = datasets.uses_text(config, self.dataset.panel)
        encoder = datasets.build_encoder_config(config).pin_revision() if uses_text else None
        self._metadata = {
            "dataset": config.dataset,
            "text": config.text if uses_text else "none",
            "encoder": encoder and json.dumps(dataclasses.asdict(encoder)),
            "data_checksum": datasets.compute_checksum(self.dataset),
            "history": config.data.history,
            "versions": " ".join(f"{p}={importlib.metadata.version(p)}" for p in _PACKAGES),
        }

    def execute_runs(self, runs: Sequence[Run]) -> pd.DataFrame:
        """Returns a row for each of `runs`, executing those not cached. Only host 0 gets rows."""
        # A small model's step keeps one core busy, so a CPU executes runs in parallel.
        is_sequential = jax.default_backend() != "cpu" or jax.device_count() > 1
        with ThreadPool(1 if is_sequential else min(os.cpu_count() or 1, 4)) as pool:
            rows = pool.imap(self._get_result, runs)
            try:
                return pd.DataFrame(tqdm.tqdm(rows, self.config.dataset, len(runs), unit="run"))
            except Exception:
                # A thread that is inside XLA when Python exits aborts the process.
                pool.terminate()
                pool.join()
                raise

    def get_run_directory(self, run: Run) -> Path:
        """Returns a directory whose name hashes the data, settings and code of `run`."""
        code_digest = compute_code_digest(run.model)
        identity = json.dumps(
            [self._metadata, dataclasses.asdict(run), code_digest], sort_keys=True
        )
        digest = hashlib.sha256(identity.encode()).hexdigest()[:12]
        name = f"{self.config.dataset}-{run.model}-h{run.horizon}-seed{run.seed}-{digest}"
        return self._workdir / "runs" / name

    def load_model(self, run: Run) -> FittedModel:
        """Returns the fitted model of a finished `run`."""
        model_class = registry.MODELS[run.model]
        directory = self.get_run_directory(run) / "checkpoint"
        return checkpoint.load(directory, [model_class], registry.list_components(run.model))[0]

    def get_run_dataset(self, run: Run) -> Dataset:
        """Returns the data set, truncated and with shuffled text as `run` requires."""
        dataset = self.dataset
        if run.data_fraction < 1:
            dataset = datasets.truncate_dataset(
                dataset, run.data_fraction, self.config.data.split_by_series
            )
        return dataset.shuffle_text(run.seed) if self.config.text == "shuffled" else dataset

    def _get_result(self, run: Run) -> dict[str, Any]:
        path = self.get_run_directory(run) / "result.json"
        hosts = Hosts.from_runtime()
        if not hosts.gather_arrays(np.array(path.exists()))[0]:
            row = self._execute_run(run, hosts)
            if hosts.rank == 0:
                with replace_atomically(path) as temporary_path:
                    temporary_path.write_text(json.dumps(row, indent=1), "utf-8")
        return json.loads(path.read_bytes()) if hosts.rank == 0 else {}

    def _execute_run(self, run: Run, hosts: Hosts) -> dict[str, Any]:
        start = time.perf_counter()
        dataset = self.get_run_dataset(run)
        model, training = registry.build_model(run.model, run.horizon, run.settings)
        cutoffs, actual = scoring.get_test_targets(dataset, run.horizon, self.config.data.history)
        training = dataclasses.replace(training, hosts=hosts)
        fitted = fit_with_shared_program(self.config.horizons, model, dataset, training, run.seed)
        forecast = fitted.predict_scaled(dataset, cutoffs)
        scores = scoring.compute_scores(forecast, actual, dataset.panel.series[cutoffs])
        if run.data_fraction == 1 and hosts.rank == 0:
            checkpoint.save(self.get_run_directory(run) / "checkpoint", fitted, self._metadata)
        return {
            "dataset": self.config.dataset,
            "model": run.model,
            "text": self.config.text,
            "horizon": run.horizon,
            "seed": run.seed,
            **scores,
            "data_fraction": run.data_fraction,
            "seconds": round(time.perf_counter() - start, 2),
            "finished": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "settings": json.dumps(run.settings),
            **self._metadata,
        }


def _load_dataset(config: ConfigDict) -> Dataset:
    """Loads the data. On one device, SpecTF's training compiles while the texts are embedded."""
    with_events = any(
        issubclass(registry.MODELS[run.model], SpecTFPlus) for run in list_runs(config)
    )
    dataset = datasets.load(config, embedded=False, with_events=with_events)
    if not datasets.uses_text(config, dataset.panel):
        return dataset
    with ThreadPoolExecutor(1) as pool:
        if config.model == "spectf" and jax.device_count() == 1:
            # An exception is ignored here, as the real run raises it again.
            pool.submit(_precompile_training, config, dataset)
        return datasets.add_embeddings(dataset, config)


def _precompile_training(config: ConfigDict, dataset: Dataset) -> None:
    """Trains for one epoch on zero embeddings, to fill the compilation cache."""
    model, training = registry.build_model("spectf", config.horizons[0], config.spectf.to_dict())
    placeholder = datasets.add_zero_embeddings(dataset, config)
    fit_with_shared_program(
        config.horizons, model, placeholder, dataclasses.replace(training, epochs=1), seed=0
    )


@functools.cache
def compute_code_digest(model_name: str) -> str:
    """Returns a digest of both packages without the configs, and of a user's model's package."""
    roots = [Path(package.__path__[0]) for package in (spectf_jax, experiments)]
    files = [file for root in roots for file in sorted(root.rglob("*.py"))]
    files = [file for file in files if file.parent.name != "configs"]  # A run has their values.
    code = b"".join(file.read_bytes() for file in files + registry.list_source_files(model_name))
    return hashlib.sha256(code).hexdigest()
