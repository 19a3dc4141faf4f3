"""The options of a study, and its access to configs, data and output files."""

import dataclasses
import importlib
import os
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from ml_collections import ConfigDict

from experiments.runner import runs
from spectf_jax.errors import InputError
from spectf_jax.files import replace_atomically

TIME_MMD = (
    *("agriculture", "climate", "economy", "energy", "environment"),
    *("health", "security", "social_good", "traffic"),
)


@dataclasses.dataclass(frozen=True)
class StudyOptions:
    """The flags of `experiments.study`. Empty `datasets` or `models` mean the study's defaults."""

    workdir: Path
    datasets: list[str]
    models: list[str]
    seed_count: int = 3
    horizon_count: int = 4
    epoch_steps: int | None = None
    data_path: str | None = None
    horizon: int | None = None
    development: bool = False
    precision: str = "auto"

    def get_data_path(self, name: str) -> Path:
        """Returns `data_path` if it is set, and otherwise `name` in `SPECTF_DATA_DIR`."""
        default_path = Path(os.environ.get("SPECTF_DATA_DIR", ".")) / name
        path = Path(self.data_path or default_path).expanduser()
        if not path.exists():
            raise InputError(f"There is no {path}. Name this study's data with --data.")
        return path

    def build_config(self, dataset: str, overrides: dict[str, Any]) -> ConfigDict:
        """Returns the config `dataset`, limited by these options, with dotted `overrides`."""
        try:
            config = importlib.import_module(f"experiments.configs.{dataset}").get_config()
        except ModuleNotFoundError as error:
            raise InputError(f"There is no config named {dataset!r}.") from error
        config.update(
            seeds=tuple(range(self.seed_count)), horizons=config.horizons[: self.horizon_count]
        )
        for model in self.models if self.epoch_steps else ():
            config[model].epoch_steps = self.epoch_steps
        config.update_from_flattened_dict(overrides)
        return config

    def run_config(self, dataset: str, overrides: dict[str, Any]) -> pd.DataFrame:
        """Executes the runs of `build_config`, and returns their results."""
        config = self.build_config(dataset, overrides)
        return runs.Experiment(config, self.workdir).execute_runs(runs.list_runs(config))

    def write_table(self, name: str, table: pd.DataFrame, digits: int = 3) -> None:
        """Prints a table, and writes it as CSV."""
        with replace_atomically(self.workdir / f"{name}.csv") as temporary_path:
            table.to_csv(temporary_path)
        print(f"\n{name}\n{table.to_string(float_format=f'{{:.{digits}f}}'.format, na_rep='-')}")

    def write_figure(self, name: str, figure: Figure) -> None:
        """Writes `figure` as a PNG file."""
        with replace_atomically(self.workdir / f"{name}.png") as temporary_path:
            figure.savefig(temporary_path, dpi=90)
        print(f"Wrote {self.workdir / name}.png")
