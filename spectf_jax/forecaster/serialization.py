"""Saves and loads a Forecaster's state as JSON, which has no text and no series values."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from spectf_jax.data.parsed_table import CompiledStatements, ParsedTable, StoredTables
from spectf_jax.errors import InputError
from spectf_jax.forecaster import redaction
from spectf_jax.forecaster.inputs import Schema
from spectf_jax.inference import checkpoint
from spectf_jax.inference.calibration import SymmetricErrors
from spectf_jax.inference.predictor import Predictor
from spectf_jax.models.catalog import MODELS
from spectf_jax.tables.columns.roles import SeriesColumns
from spectf_jax.tables.time.frequency import Frequency
from spectf_jax.text.encoder import EncoderConfig
from spectf_jax.text.redacted import deserialize_texts, serialize_texts


def save_forecaster(
    path: str | os.PathLike[str],
    arguments: dict[str, Any],
    predictor: Predictor,
    schema: Schema,
    tables: StoredTables,
) -> None:
    """Saves the Forecaster that `arguments` would build, as it was fitted."""
    metadata: dict[str, Any] = {
        "arguments": checkpoint.encode_components(arguments),
        "calibration": predictor.calibration
        and {k: np.asarray(v).tolist() for k, v in predictor.calibration._asdict().items()},
        "shared_error": predictor.shared_error,
        "schema": {
            "columns": dataclasses.asdict(schema.columns),
            "frequency": dataclasses.asdict(schema.frequency),
            "encoder": schema.encoder and dataclasses.asdict(schema.encoder),
            "categories": schema.categories,
            "blank_rules": schema.blank_rules,
        },
    }
    if tables.events:
        assert schema.encoder is not None
        events = redaction.redact_events(tables.events, schema.encoder)
        metadata["event_features"] = serialize_texts(redaction.list_redacted_texts([events]))
        tables = tables._replace(events=events)
    metadata["tables"] = {
        name: table.to_json() for name, table in tables._asdict().items() if table
    }
    checkpoint.save(path, predictor.fitted, metadata)


def load_forecaster(
    path: str | os.PathLike[str], components: Sequence[Any] = ()
) -> tuple[dict[str, Any], Predictor, Schema, StoredTables]:
    """Returns the arguments that `save_forecaster` was called with, except `path`."""
    with checkpoint.report_damaged_manifest(path):
        return _load_state(path, components)


def _load_state(
    path: str | os.PathLike[str], components: Sequence[Any]
) -> tuple[dict[str, Any], Predictor, Schema, StoredTables]:
    fitted, metadata = checkpoint.load(path, MODELS.values(), components)
    if "arguments" not in metadata:
        raise InputError(f"{path} is an experiment's checkpoint, not a saved Forecaster.")
    fields = metadata["calibration"]
    calibration = fields and SymmetricErrors(
        np.array(fields["growth"]), np.array(fields["quantiles"]), fields["sample_size"]
    )
    stored = checkpoint.restore_tuples(metadata["schema"])
    columns, frequency, encoder, categories, blank_rules = (stored[name] for name in Schema._fields)
    schema = Schema(
        SeriesColumns(**columns),
        Frequency(**frequency),
        encoder and EncoderConfig(**encoder),
        categories,
        blank_rules,
    )
    arguments = checkpoint.decode_components(metadata["arguments"], components)
    shared_error = metadata["shared_error"]
    tables: dict[str, Any] = {
        name: (CompiledStatements if name == "statements" else ParsedTable).from_json(
            data, f"The saved model's {name}"
        )
        for name, data in metadata["tables"].items()
    }
    if "events" in tables:
        texts = deserialize_texts(metadata["event_features"])
        tables["events"] = redaction.restore_table_features(tables["events"], texts)
    predictor = Predictor(fitted, calibration, arguments["nonnegative"], shared_error)
    return arguments, predictor, schema, StoredTables(**tables)
