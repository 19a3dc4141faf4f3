"""Loads the tables of each call, and caches those of the fit."""

import dataclasses
from typing import Any

from spectf_jax.data.parsed_table import CompiledStatements, ParsedTable, StoredTables
from spectf_jax.errors import InputError, format_option
from spectf_jax.forecaster import inputs as inputs_lib
from spectf_jax.forecaster.inputs import Inputs, Schema, Sources
from spectf_jax.forecaster.statements import StatementCompiler, read_statements
from spectf_jax.inference.predictor import Predictor
from spectf_jax.tables.options import ReadOptions
from spectf_jax.text.encoder import EncoderConfig


@dataclasses.dataclass
class InputLoader:
    """Converts tables, named as in `Sources`, to `Inputs`. Omitted tables default to the fit's.

    Attributes:
        options: How to read the tables.
        horizon: The number of steps to forecast.
        encoder: The text encoder for a new model.
        progress: Whether embedding shows a progress bar.
        supports_events: Whether the model type supports events and covariates.
        language_model: The URL of the server that reads statements, or None for the local rules.
        state: The fitted model, and its schema.
        fit_inputs: The inputs that the model was fitted on.
        cached_inputs: The same tables as loaded for `predict`, which honours `as_of`.
        stored: The fit's adjustments and statements, and its events if the model uses them.
    """

    options: ReadOptions
    horizon: int
    encoder: EncoderConfig
    progress: bool
    supports_events: bool
    language_model: str | None
    state: tuple[Predictor, Schema] | None = None
    fit_inputs: Inputs | None = None
    cached_inputs: Inputs | None = None
    stored: StoredTables = dataclasses.field(default_factory=StoredTables)

    @property
    def predictor(self) -> Predictor:
        """The fitted model."""
        return self._get_state()[0]

    @property
    def schema(self) -> Schema:
        """The schema of the fitted model."""
        return self._get_state()[1]

    def store_fit(
        self, predictor: Predictor, inputs: Inputs, sources: Sources, full_tables: dict[str, Any]
    ) -> None:
        """Stores `predictor` and its data. `sources` has only a sample of any `full_tables`."""
        stored, sources = inputs.tables, sources._replace(statements=inputs.sources.statements)
        if full_tables:
            stored = inputs_lib.parse_tables(
                sources._replace(**full_tables), self.options, self.horizon
            )
        self.stored = stored if predictor.fitted.model.uses_events else stored._replace(events=None)
        self.state, self.fit_inputs, self.cached_inputs = (predictor, inputs.schema), inputs, inputs
        if sources.as_of is not None:
            self.cached_inputs = self.load_model_inputs(sources)._replace(sources=sources)

    def open_sources(self, **tables: Any) -> Sources:
        """Reads `tables`, with the fit's as defaults if `series` is omitted."""
        if not self.supports_events and _is_table(tables.get("events")):
            raise InputError(f"The published network takes no {format_option('events')}.")
        sources = inputs_lib.open_sources(
            self.cached_inputs and self.cached_inputs.sources, self.options, **tables
        )
        if isinstance(sources.statements, list):
            return sources._replace(statements=self.create_compiler(sources.statements))
        return sources

    def create_compiler(self, source: Any) -> StatementCompiler | None:
        """Returns the compiler of `source`, an argument `statements`, or None if it has no text."""
        items = read_statements(source, self.options)
        if not isinstance(items, list):
            return None
        return StatementCompiler(items, self.horizon, self.language_model)

    def compile_statements(
        self, tables: dict[str, Any], **compiler_fields: Any
    ) -> CompiledStatements | None:
        """Returns `tables["statements"]` compiled, for the fitted model's columns if any."""
        schema = self.state[1] if self.state else None
        return inputs_lib.compile_statements(
            self.open_sources(**tables),
            self.options,
            self.horizon,
            schema,
            self.stored,
            **compiler_fields,
        )

    def load_fit_inputs(self, sources: Sources) -> Inputs:
        """Returns the inputs for a new model."""
        if self.fit_inputs and self.cached_inputs and sources is self.cached_inputs.sources:
            return self.fit_inputs
        if isinstance(compiler := sources.statements, StatementCompiler):
            compiler = dataclasses.replace(compiler, accepts_new_covariates=self.supports_events)
            sources = sources._replace(statements=compiler)
        return inputs_lib.load_fit_inputs(
            sources, self.options, self.horizon, self.encoder, self.progress
        )

    def load_model_inputs(
        self, sources: Sources, baseline_events: ParsedTable | None = None
    ) -> Inputs:
        """Returns the inputs for the fitted model. `baseline_events` supply omitted past events."""
        if self.cached_inputs and sources is self.cached_inputs.sources:
            return self.cached_inputs
        fitted, schema = self.predictor.fitted, self.schema
        if not (fitted.model.uses_text(fitted.params) or fitted.model.uses_events):
            schema = schema._replace(encoder=None)  # So no text is read, and no encoder is needed.
        stored_events = [table for table in (baseline_events, self.stored.events) if table]
        return inputs_lib.load_model_inputs(
            sources,
            self.options,
            self.horizon,
            schema,
            self.progress,
            self.stored,
            stored_events,
        )

    def load_forecast_inputs(
        self, baseline_events: ParsedTable | None = None, /, **tables: Any
    ) -> Inputs:
        """Returns the forecastable inputs. Raises `InputError` if a required table is missing."""
        fitted = self.predictor.fitted
        for name, role in (("notes", "text"), ("events", "events")):
            if self.schema.encoder is None and _is_table(tables.get(role)):
                raise InputError(
                    f"The model was fitted without {name}. Leave them out, or fit it again. To "
                    f"state a change in words, use {format_option('statements')}."
                )
        inputs = self.load_model_inputs(self.open_sources(**tables), baseline_events)
        is_text_missing = inputs.sources.text is None and inputs.schema.columns.text is None
        if is_text_missing and fitted.model.uses_text(fitted.params):
            raise InputError(
                f"The model uses notes. Give them with {format_option('text')}, or set --no-text "
                "(text=False in Python) if there are none."
            )
        has_events = inputs.sources.events is not None or (
            self.stored.events is None and inputs_lib.has_listed_events(inputs.dataset.panel)
        )
        if fitted.model.uses_events and not has_events:
            raise InputError(
                f"The model uses events. Give them with {format_option('events')}, or set "
                "--no-events (events=False in Python) if there are none."
            )
        return inputs_lib.select_forecastable_series(inputs, self.horizon)

    def _get_state(self) -> tuple[Predictor, Schema]:
        if self.state is None:
            raise InputError("The model is not fitted. Call fit or load first.")
        return self.state


def _is_table(table: object) -> bool:
    return table is not None and not isinstance(table, bool)
