"""The public `Forecaster` class."""

import copy
import dataclasses
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

import jax
import numpy as np
import pandas as pd

from spectf_jax.data.dataset import Dataset
from spectf_jax.distributed.tasks import PredictCall
from spectf_jax.errors import InputError, format_option
from spectf_jax.evaluation import backtest, text_ablation
from spectf_jax.forecaster import (
    arguments,
    backtests,
    explanation,
    frames,
    live,
    partitioned,
    scenarios,
    serialization,
)
from spectf_jax.forecaster.effects import compute_effects
from spectf_jax.forecaster.inputs import (
    Inputs,
    StatementSource,
    Tables,
    TextSource,
    log_messages,
    remove_lookahead_covariates,
    select_series,
)
from spectf_jax.forecaster.loader import InputLoader
from spectf_jax.forecaster.pure import JaxInputs, PureForecast
from spectf_jax.forecaster.request import Levels, Request
from spectf_jax.forecaster.statements import extract_adjustment_table, summarize_statements
from spectf_jax.inference.predictor import Predictor, split_history
from spectf_jax.inference.totals import Totals
from spectf_jax.models.catalog import MODELS
from spectf_jax.models.ensemble.base_models.base import BaseModel
from spectf_jax.models.ensemble.transforms.base import TargetTransform
from spectf_jax.models.interface import Model
from spectf_jax.outputs import check_output_paths, list_input_paths
from spectf_jax.pretrained import backbone as backbones
from spectf_jax.progress import show_progress
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.table import TableSource
from spectf_jax.text.encoder import EncoderConfig

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_log = logging.getLogger(__name__)

_DEFAULT_EXPLAINED_SERIES = 50
_DEFAULT_PLOTTED_SERIES = 6


class Forecaster:
    """Forecasts one or many series from their history and from dated notes.

    Tables are pandas, Polars or Arrow frames, or the paths of files. If `series` is omitted,
    the other tables default to those passed to `fit`. The `series` of `fit` and `predict` may also
    be a directory of Parquet files or a Dask frame: see docs/devices.md.

    - `text`: notes. By default the series is searched for a text column; `False` means none.
    - `events`: text about dates that is known in advance, or `False`. The fit's past events are
      added to them.
    - `adjustments`: manual overrides of some steps, or `False`. By default, the fit's.
    - `statements`: facts in natural language, as a list of strings, a table or a path, or `False`.
      By default, the fit's. See docs/statements.md.
    - `future`: the ids, dates and future covariates of the steps to forecast.
    - `as_of`: a date up to which notes from after the last row are used too.

    Args:
        horizon: Steps to forecast.
        model: `spectf_plus`, or `spectf` for the published network.
        encoder: A GPT-2 or BERT model on the Hugging Face Hub or in a directory. By default, a
            multilingual MiniLM for SpecTF+ and GPT-2 for the published network.
        backbone: The pretrained member of SpecTF+, by name or directory, or `none`.
        precision: Its matrix precision: `float32`, `bfloat16`, or `auto` for the faster one.
        members: The base models of SpecTF+: names, such as `fusion`, or `BaseModel` objects.
        effects: Its target transforms: names or `TargetTransform` objects.
        language_model: The URL of an OpenAI-compatible server that reads the statements, which are
            sent to it. It is never saved. By default, local rules read them.
        nonnegative: Keep forecasts and intervals at or above 0 for a non-negative series.
        seed: The random seed for the initial weights and the batches.
        progress: Show progress bars during long operations.
        **options: How to read the tables, as in `ReadOptions`.
    """

    horizon: int
    model: str
    encoder: EncoderConfig
    backbone: str
    precision: str
    members: tuple[str | BaseModel, ...] | None
    effects: tuple[str | TargetTransform, ...] | None
    nonnegative: bool
    seed: int
    progress: bool
    options: ReadOptions

    def __init__(
        self,
        horizon: int,
        *,
        model: str = "spectf_plus",
        encoder: str | os.PathLike[str] | EncoderConfig | None = None,
        backbone: str | os.PathLike[str] = backbones.DEFAULT_BACKBONE,
        precision: str = "auto",
        members: str | Sequence[str | BaseModel] | None = None,
        effects: str | Sequence[str | TargetTransform] | None = None,
        language_model: str | None = None,
        nonnegative: bool = True,
        seed: int = 0,
        progress: bool = False,
        **options: Any,
    ) -> None:
        self.options = ReadOptions(**options)
        arguments.validate_arguments(horizon, model, precision, seed, self.options)
        self.horizon, self.model, self.seed = int(horizon), model, int(seed)
        self.backbone, self.precision = str(backbone), precision
        self.members, self.effects = map(arguments.parse_components, (members, effects))
        self._create_model()  # Validates `members` and `effects`.
        self.encoder = arguments.resolve_encoder(model, encoder)
        self.nonnegative, self.progress = bool(nonnegative), progress
        self._loader = InputLoader(
            self.options, self.horizon, self.encoder, progress, model != "spectf", language_model
        )
        self._partitioned_tables: dict[str, Any] = {}  # Of a fit on a directory or a Dask frame.
        self.has_all_series = True  # False if `fit` holds only a sample of the series.
        self._table_paths: list[Path] = []
        self._model_paths: list[Path] = []

    def fit(self, series: TableSource, text: TextSource = None, **tables: Unpack[Tables]) -> Self:
        """Fits one model to all the series, and caches the tables for the other methods."""
        keywords = {"text": text, **tables}
        partitioned_tables = (
            {"series": series, **keywords} if partitioned.is_partitioned(series) else {}
        )
        sample = {"series": series, **keywords}
        full_tables: dict[str, Any] = {}
        has_all_series = True
        if partitioned_tables:
            sample, full_tables, has_all_series, _ = partitioned.sample_tables(
                series, self._loader, keywords
            )
        sources = self._loader.open_sources(**sample)
        inputs = self._loader.load_fit_inputs(sources)
        if not has_all_series:
            inputs = partitioned.allow_unsampled_text(inputs, keywords, self.encoder)
        panel = inputs.dataset.panel
        splits = split_history(panel, np.ones(len(panel.values), bool))
        self._loader.store_fit(
            self._fit_predictor(inputs.dataset.replace_splits(splits)), inputs, sources, full_tables
        )
        self._partitioned_tables, self.has_all_series = partitioned_tables, has_all_series
        self._table_paths = list_input_paths([series, *keywords.values()])
        _log.info("%s", self._describe_model())
        return self

    def predict(
        self,
        series: TableSource | None = None,
        text: TextSource = None,
        *,
        level: Levels = None,
        quantiles: Levels = None,
        totals: Totals = None,
        over_horizon: bool = False,
        **tables: Unpack[Tables],
    ) -> pd.DataFrame:
        """Forecasts the steps after each series' last value, with no training.

        Args:
            series: Newer or other series.
            text: Their notes.
            level: Intervals to add, in percent.
            quantiles: Quantiles to add, such as 0.1 and 0.9.
            totals: Adds sums for each value of these id columns, or with `all` the grand total.
            over_horizon: Gives each series and total one row, with its sum over the horizon.
            **tables: Their other tables.
        """
        request = Request.from_arguments(level, quantiles, totals, over_horizon)
        keywords = {
            name: x
            for name, x in {"series": series, "text": text, **tables}.items()
            if x is not None
        }
        with show_progress(self.progress):
            all_tables = self._partitioned_tables | keywords if series is None else keywords
            if partitioned.is_partitioned(all_tables.get("series")):
                call = partitioned.build_predict_call(self, self._loader, all_tables, request)
                return partitioned.predict(call, all_tables["series"])
            inputs = self._loader.load_forecast_inputs(**keywords)
            return live.predict_frame(self._loader.predictor, inputs, request)

    def what_if(
        self,
        series: TableSource | None = None,
        text: TextSource = None,
        *,
        events: TextSource = None,
        future: TableSource | None = None,
        adjustments: TextSource = None,
        statements: StatementSource = None,
        baseline: Tables | None = None,
        level: Levels = None,
        quantiles: Levels = None,
        totals: Totals = None,
        over_horizon: bool = False,
    ) -> pd.DataFrame:
        """Forecasts under other `events`, `future`, `adjustments` or `statements`, with no fit.

        It returns the frame of `predict`, with the `baseline` mean and the `change` from it. The
        baseline is `predict(series, text, **baseline)`. `future` needs only the cells that differ.
        """
        request = Request.from_arguments(level, quantiles, totals, over_horizon)
        partitioned.check_all_series(self, series)
        tables = {"series": series, "text": text, **(baseline or {})}
        changes = {
            "events": events,
            "future": future,
            "adjustments": adjustments,
            "statements": statements,
        }
        with show_progress(self.progress):
            return scenarios.compare_scenario(self._loader, tables, changes, request)

    def backtest(
        self,
        series: TableSource | None = None,
        text: TextSource = None,
        *,
        n_windows: int | None = None,
        step_size: int | None = None,
        refit: bool = False,
        level: Levels = None,
        quantiles: Levels = None,
        totals: Totals = None,
        over_horizon: bool = False,
        **tables: Unpack[Tables],
    ) -> backtests.Backtest:
        """Fits a new model before the first cutoff, and scores the forecast from each cutoff.

        By default the `n_windows` cutoffs span the last fifth of the rows, and `step_size` is 1
        unless that gives too many windows. `refit` fits again before each cutoff. The other
        arguments are those of `predict`.
        """
        request = Request.from_arguments(level, quantiles, totals, over_horizon)
        inputs = self._loader.load_fit_inputs(
            self._loader.open_sources(series=series, text=text, **tables)
        )
        cutoffs = backtest.select_cutoffs(inputs.dataset.panel, self.horizon, n_windows, step_size)
        rows = np.concatenate(cutoffs)
        first_cutoff = rows[inputs.dataset.panel.time_index[rows].argmin()]
        inputs = remove_lookahead_covariates(inputs, self.options, first_cutoff)
        with show_progress(self.progress):
            return backtests.run_backtest(
                self._fit_predictor, inputs, cutoffs, request, refit=refit
            )

    def cross_validation(
        self, series: TableSource | None = None, text: TextSource = None, **options: Any
    ) -> pd.DataFrame:
        """Returns the forecasts of `backtest`, whose options it takes."""
        return self.backtest(series, text, **options).forecasts

    def text_effect(
        self,
        series: TableSource | None = None,
        text: TextSource = None,
        *,
        n_windows: int | None = None,
        step_size: int | None = None,
        diagnostics: bool = True,
        **tables: Unpack[Tables],
    ) -> text_ablation.TextEffect:
        """Returns whether the text helps, from new models fitted before past cutoffs.

        With `diagnostics=False`, only the models that can change the verdict are fitted.
        """
        inputs = self._loader.load_fit_inputs(
            self._loader.open_sources(series=series, text=text, **tables)
        )
        first_row = int(inputs.dataset.panel.time_index.argmin())
        inputs = remove_lookahead_covariates(inputs, self.options, first_row)
        model, cutoffs = self._create_model(), (n_windows, step_size)
        with show_progress(self.progress):
            return text_ablation.evaluate_text_ablation(
                model,
                inputs.dataset,
                model.training,
                self.seed,
                *cutoffs,
                nonnegative=self.nonnegative,
                diagnostics=diagnostics,
            )

    def explain(
        self,
        series: TableSource | None = None,
        text: TextSource = None,
        *,
        ids: Sequence[object] | None = None,
        **tables: Unpack[Tables],
    ) -> explanation.Explanation:
        """Explains the forecast of the series in `ids`, by default the first 50."""
        inputs = self._loader.load_forecast_inputs(series=series, text=text, **tables)
        series_indices = select_series(inputs, ids, _DEFAULT_EXPLAINED_SERIES)
        with show_progress(self.progress):
            return explanation.explain_forecast(self._loader.predictor, inputs, series_indices)

    def plot(
        self,
        series: TableSource | None = None,
        text: TextSource = None,
        *,
        ids: Sequence[object] | None = None,
        level: Levels = (80, 95),
        **tables: Unpack[Tables],
    ) -> "Figure":
        """Draws the forecast of the series in `ids`, by default the first 6."""
        from spectf_jax.forecaster.plot import draw_forecast  # Loads matplotlib.

        inputs = self._loader.load_forecast_inputs(series=series, text=text, **tables)
        series_indices, levels = (
            select_series(inputs, ids, _DEFAULT_PLOTTED_SERIES),
            Request.from_arguments(level, None).levels,
        )
        predictor = self._loader.predictor
        prediction = predictor.predict(
            inputs.dataset, inputs.dataset.panel.last_rows[series_indices], levels
        )
        _, notes = compute_effects(predictor, inputs, series_indices, only_notes=True)
        return draw_forecast(inputs, series_indices, prediction, notes)

    def parse_statements(
        self,
        statements: StatementSource,
        series: TableSource | None = None,
        *,
        as_of: object = None,
        min_days: int = 0,
    ) -> pd.DataFrame:
        """Returns the adjustments that `statements` compile to, each with its `source` sentence.

        It needs no fit. `adjustments=` takes the table, whose `attrs` has the unused sentences.

        Args:
            statements: A list of strings, a table or a path.
            series: The series that they are about. By default, those of the fit.
            as_of: What relative dates count from. By default, the last row.
            min_days: Lengthens the period that counts as forecast by this many days.
        """
        partitioned.check_all_series(self, series)
        tables = {"series": series, "statements": statements, "as_of": as_of}
        compiled = self._loader.compile_statements(tables, min_days=min_days)
        if statements is None or compiled is None:
            raise InputError(f"There is nothing to parse. Give {format_option('statements')}.")
        table, messages = extract_adjustment_table(compiled)
        log_messages(messages)
        return table

    def build_predict_call(
        self, *, level: Levels = None, quantiles: Levels = None, **tables: Any
    ) -> PredictCall:
        """Returns the call of `predict` that `spectf_jax.distributed` runs on each partition."""
        request = Request.from_arguments(level, quantiles)
        return partitioned.build_predict_call(self, self._loader, tables, request)

    def future_template(self, series: TableSource | None = None) -> pd.DataFrame:
        """Returns the rows that `future` must have, with missing covariates left empty."""
        partitioned.check_all_series(self, series)
        sources = self._loader.open_sources(series=series, text=None if series is None else False)
        inputs = self._loader.load_model_inputs(sources)
        return frames.build_future_template(
            inputs.dataset.panel, inputs.schema.columns, self.horizon
        )

    def as_jax(self, quantiles: Levels = None) -> tuple[PureForecast, Any]:
        """Returns `apply(params, inputs)`, which is pure, and its parameters. See `jax_inputs`.

        It gives the mean or, with `quantiles`, the mean and those quantiles in ascending order.
        Adjustments are not applied.
        """
        predictor, covariate_count = self._loader.predictor, len(self._loader.schema.columns.known)
        pure = PureForecast.from_predictor(
            predictor, covariate_count, Request.from_arguments(None, quantiles).quantiles
        )
        return pure, jax.device_put(
            predictor.fitted.params | predictor.fitted.model.get_frozen_params()
        )

    def jax_inputs(
        self, series: TableSource | None = None, text: TextSource = None, **tables: Unpack[Tables]
    ) -> JaxInputs:
        """Returns the arrays for the forecast that `predict` makes, with a row for each series."""
        partitioned.check_all_series(self, series)
        inputs = self._loader.load_forecast_inputs(series=series, text=text, **tables)
        return JaxInputs.from_dataset(self._loader.predictor, inputs.dataset)

    def bind_tables(
        self, series: TableSource | None = None, text: TextSource = None, **tables: Unpack[Tables]
    ) -> Self:
        """Returns a copy whose methods default to these tables, which are loaded only once."""
        partitioned.check_all_series(self, series)
        sources = self._loader.open_sources(series=series, text=text, **tables)
        inputs, bound = self._loader.load_model_inputs(sources), copy.copy(self)
        if inputs is not self._loader.cached_inputs:
            inputs = inputs._replace(sources=sources)
            bound._loader = dataclasses.replace(
                self._loader, fit_inputs=inputs, cached_inputs=inputs
            )
            bound.has_all_series, bound._partitioned_tables = True, {}
        return bound

    def load_inputs(self, *, for_forecast: bool = True) -> Inputs:
        """Returns the default tables as `predict` reads them, or else as a new fit does."""
        if for_forecast:
            return self._loader.load_forecast_inputs()
        return self._loader.load_fit_inputs(self._loader.open_sources())

    @property
    def predictor(self) -> Predictor:
        """The fitted model with its calibration, which forecasts from `load_inputs().dataset`."""
        return self._loader.predictor

    @property
    def remarks(self) -> list[str]:
        """Messages about the tables of `fit`, its adjustments, and the model's components."""
        inputs = self._loader.cached_inputs
        return [
            *(live.list_messages(inputs, self.horizon) if inputs else []),
            self._describe_model(),
        ]

    @property
    def statements(self) -> dict[str, list[dict[str, str]]]:
        """The fit's sentences: the `applied` with their `reading`, the `unused` with a `reason`."""
        inputs = self._loader.cached_inputs
        return summarize_statements(inputs.tables.statements if inputs else None)

    @property
    def input_paths(self) -> list[Path]:
        """The files and directories that `fit` and `load` read, which no writer may replace."""
        return self._table_paths + self._model_paths

    def save(self, path: str | os.PathLike[str]) -> None:
        """Saves the model in a directory that is new, is empty or holds an earlier model."""
        check_output_paths([path], self._table_paths)
        names = (
            "horizon",
            "model",
            "nonnegative",
            "seed",
            "backbone",
            "precision",
            "members",
            "effects",
        )
        keywords = {name: getattr(self, name) for name in names} | dataclasses.asdict(self.options)
        serialization.save_forecaster(
            path, keywords, self._loader.predictor, self._loader.schema, self._loader.stored
        )

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, encoder: str | None = None, **options: Any
    ) -> Self:
        """Loads a model. `encoder` and `backbone` give new locations; other `options` override.

        `members` and `effects` supply the objects of your own classes that it was fitted with.
        """
        components = [x for name in ("members", "effects") for x in options.pop(name, None) or ()]
        keywords, predictor, schema, stored_tables = serialization.load_forecaster(path, components)
        predictor = predictor.replace_backbone(options.get("backbone"), options.get("precision"))
        if encoder and schema.encoder:
            relocated_encoder = dataclasses.replace(schema.encoder, name=encoder, revision=None)
            schema = schema._replace(encoder=relocated_encoder)
        loaded = cls(**keywords | options, encoder=schema.encoder)
        dimensions = (loaded.horizon, len(loaded.options.known_cols), len(loaded.options.past_cols))
        if dimensions != (
            keywords["horizon"],
            len(keywords["known_cols"]),
            len(schema.columns.past),
        ):
            raise InputError("A saved model keeps its horizon and its future and past covariates.")
        loaded._loader.state = predictor._replace(nonnegative=loaded.nonnegative), schema
        loaded._model_paths = list_input_paths([path])
        loaded._loader.stored = stored_tables
        return loaded

    def _fit_predictor(self, dataset: Dataset) -> Predictor:
        with show_progress(self.progress):
            return Predictor.fit(
                self._create_model(), dataset, self.seed, nonnegative=self.nonnegative
            )

    def _create_model(self) -> Model:
        model = MODELS[self.model](self.horizon)
        components: dict[str, Any] = {"members": self.members, "effects": self.effects}
        components = {name: value for name, value in components.items() if value is not None}
        if self.model != "spectf":
            return model.clone(backbone=self.backbone, precision=self.precision, **components)
        if components:
            raise InputError(f"The published network takes no {format_option(min(components))}.")
        return model

    def _describe_model(self) -> str:
        fitted = self._loader.predictor.fitted
        return fitted.model.describe_fit(fitted.params, self._loader.schema.columns.known)
