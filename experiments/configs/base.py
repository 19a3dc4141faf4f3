"""The settings common to all configs: the benchmark's protocol and each model's defaults."""

from typing import Any

from flax import traverse_util
from ml_collections import ConfigDict

from experiments.runner import registry, scoring
from spectf_jax.errors import InputError
from spectf_jax.text.encoder import EncoderConfig

MONTHLY = (6, 8, 10, 12)
WEEKLY = (12, 24, 36, 48)
DAILY = (48, 96, 192, 336)


def build_config(dataset: str, series: str, horizons: tuple[int, ...]) -> ConfigDict:
    """Returns the config of a data set. `series` is a name in `data.sources`, or a path."""
    encoder = EncoderConfig()
    config = {
        "dataset": dataset,
        "model": "spectf",  # Comma-separated names of built-in models or of importable modules.
        "text": "real",  # Or shuffled, or none.
        "horizons": horizons,
        "seeds": (0, 1, 2),
        "verdict": False,  # Also run the text ablation on the last model.
        "data": {
            "series": series,  # A file, a directory with a file per series, or a built-in name.
            "notes": "",  # Comma-separated files of notes, if the series has no text column.
            "targets": "",  # Comma-separated columns. By default they are inferred.
            "id_col": "",  # Comma-separated columns, as are the next three.
            "time_col": "",
            "known_cols": "",
            "past_cols": "",
            "duplicates": "",
            "start": "",  # Rows before this date are dropped.
            "file_order": False,  # Order the rows as in the file, and not by date.
            "split_by_series": False,  # Assign each series to one split, by start date.
            "history": scoring.PAPER_LOOKBACK,  # Steps that a series needs before it is scored.
        },
        "encoder": {
            "name": encoder.name,
            "blocks": encoder.blocks,
            "max_tokens": encoder.max_tokens,
            "precision": "auto",  # bfloat16 on hardware that has it, and otherwise float32.
        },
    }
    return _add_model_sections(config)


def _add_model_sections(config: dict[str, Any]) -> ConfigDict:
    """Returns `config` with each model's defaults under its name, nested if that has dots."""
    sections = {name: registry.get_default_settings(name) for name in registry.MODELS}
    if conflicts := [name for name in sections if name.partition(".")[0] in config]:
        raise InputError(f"Rename the module {conflicts[0]}: the config has a key of that name.")
    return ConfigDict(config | traverse_util.unflatten_dict(sections, sep="."))


def apply_tuned_settings(config: ConfigDict, **settings: float) -> ConfigDict:
    """Applies `settings` from `experiments.search` to SpecTF, and its prior to every model."""
    config.spectf.update(settings)
    for name in registry.MODELS:
        if "prior_weight" in config[name]:
            config[name].update({k: v for k, v in settings.items() if k.startswith("prior_")})
    return config
