"""The top of the page: the total, its largest causes, and the accuracy of the backtest."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.errors import format_count
from spectf_jax.forecaster.backtests import Backtest
from spectf_jax.forecaster.frames import MODEL_NAME
from spectf_jax.report.curves import Curves
from spectf_jax.report.formatting import (
    format_amount,
    format_duration,
    format_horizon,
    format_list,
    format_percent,
    format_step,
)
from spectf_jax.report.report_data import ReportData

# An interval gets a warning if its miss rate exceeds the nominal one by this factor.
_MAX_MISS_RATIO = 1.4
_MIN_DIFFERENCE = 0.005
_MAX_NAMES = 5
_HEADLINE_CAUSE_COUNT = 4


class Card(NamedTuple):
    """One large figure with its explanation."""

    element_id: str
    label: str
    figure: str
    sentences: list[str]


class HeadlineCause(NamedTuple):
    """One of the largest causes of the root node. `detail` has its series and its dates."""

    text: str
    detail: str
    effect: str


class Summary(NamedTuple):
    """The text of the first screen. `causes_caveat` says if `causes` cover only some series."""

    title: str
    subtitle: str
    horizon_text: str
    total: Card | None
    causes: list[HeadlineCause]
    causes_caveat: str
    accuracy: list[Card]
    warnings: list[str]


def build_summary(
    data: ReportData, curves: Curves, node_table: pd.DataFrame, cause_rows: pd.DataFrame
) -> Summary:
    """Returns the summary. Its total and its causes are those of the root node, if there is one."""
    horizon_text = format_horizon(data.panel.frequency, data.horizon)
    total, causes, causes_caveat = None, [], ""
    if data.hierarchy.has_root and len(curves.forecast):
        root = node_table.iloc[0]
        total, causes = _build_total_card(data, root), _list_causes(data, cause_rows)
        if root["explained_count"] < root["series_count"]:
            causes_caveat = (
                f"Adjustments and statements are counted in all {root['series_count']:,} series, "
                f"and other causes in the {root['explained_count']:,} largest."
            )
    accuracy: list[Card] = []
    warnings: list[str] = []
    if data.backtest and data.backtest.scores["MAE"].notna().all():
        coverage_cards, warnings = _describe_coverage(data.backtest.scores.loc[MODEL_NAME])
        accuracy = [_build_error_card(data, data.backtest), *coverage_cards]
    if data.forecast is None:
        warnings.append("No forecast could be made. The end of this page says why.")
    elif fallback_ids := data.forecast.attrs.get("fallback"):
        names = [repr(" / ".join(map(str, np.ravel(ids)))) for ids in fallback_ids]
        warnings.append(
            "Too short to learn from, so their last value is repeated: "
            f"{format_list(names, _MAX_NAMES)}."
        )
    title = f"Forecast of {format_list(data.columns.targets, _MAX_NAMES)} for {horizon_text}"
    subtitle = _build_subtitle(data, curves)
    return Summary(title, subtitle, horizon_text, total, causes, causes_caveat, accuracy, warnings)


def _build_subtitle(data: ReportData, curves: Curves) -> str:
    """Returns the dates of the aligned series, and the number of series that they hold for."""
    panel, hierarchy = data.panel, data.hierarchy
    series, aligned_count = hierarchy.aligned_mask.argmax(), hierarchy.aligned_mask.sum()
    dates = curves.forecast["date"][curves.forecast["node"] == hierarchy.series_nodes[series]]
    bounds = sorted({dates.min(), dates.max()}) if len(dates) else []
    scope = f"{len(panel.keys):,} series" if len(panel.keys) > 1 else hierarchy.nodes["name"][0]
    if aligned_count < len(panel.keys):
        scope = f"dates for {aligned_count:,} of {scope}"
    last_date = data.dates[data.date_indices[panel.last_rows[series]]]
    phrases = [
        " to ".join(format_step(panel, data.dates[bound]) for bound in bounds),
        f"data up to {format_step(panel, last_date)}",
        scope if scope not in data.columns.targets else "",
    ]
    subtitle = " · ".join(filter(None, phrases))
    return subtitle[0].upper() + subtitle[1:]


def _build_total_card(data: ReportData, root: pd.Series) -> Card:
    frequency, horizon, hierarchy = data.panel.frequency, data.horizon, data.hierarchy
    label, sentences = f"Total for {format_horizon(frequency, horizon)}", []
    if data.intervals:
        bounds = f"{format_amount(root['low'])} to {format_amount(root['high'])}"
        sentences.append(f"Likely {bounds} ({data.intervals.level:g}% range).")
    if not np.isnan(change := root["change"]):
        comparison = f"{format_percent(abs(change))} {'more' if change > 0 else 'less'} than"
        comparison = comparison if abs(change) >= _MIN_DIFFERENCE else "the same as"
        duration = format_duration(frequency, horizon)
        sentences.append(f"That is {comparison} in the last {duration}.")
    if not np.isnan(root["total_error"]):
        tests = format_count(root["window_count"], "test")
        if root["tested_count"] < root["series_count"]:
            tests += f" on {root['tested_count']:,} of its {root['series_count']:,} series"
        error = format_percent(root["total_error"])
        sentences.append(f"Past forecasts of this total missed by {error} on average, in {tests}.")
    if root["series_count"] < len(hierarchy.keys):
        label += f", of {root['series_count']:,} of the {len(hierarchy.keys):,} series"
        for mask, reason in (
            (~hierarchy.aligned_mask, "end on other dates"),
            (hierarchy.aggregate_mask, "are already sums of others"),
        ):
            if mask.any():
                names = format_list(hierarchy.list_names(mask), _MAX_NAMES)
                sentences.append(f"The total leaves out series that {reason}: {names}.")
    return Card("total", label, format_amount(root["total"]), sentences)


def _list_causes(data: ReportData, cause_rows: pd.DataFrame) -> list[HeadlineCause]:
    rows = cause_rows[cause_rows["node"] == 0].head(_HEADLINE_CAUSE_COUNT)
    has_scope = len(data.panel.keys) > 1
    return [
        HeadlineCause(
            row.text,
            " · ".join(filter(None, [row.kind, row.scope * has_scope, row.when])),
            format_amount(row.effect, signed=True),
        )
        for row in rows.itertuples()
    ]


def _build_error_card(data: ReportData, backtest: Backtest) -> Card:
    """Returns the backtest's error, compared with that of the better baseline."""
    frequency, scores = data.panel.frequency, backtest.scores
    season = format_duration(frequency, round(next(iter(frequency.seasons), 1)))
    baselines = {
        "Naive": "repeating the last value",
        "SeasonalNaive": f"repeating the value from {season} before",
    }
    baseline = scores["MAE"][list(baselines)].idxmin()
    model_error, baseline_error = (
        format_amount(row["MAE"]) if np.isnan(row["WAPE"]) else format_percent(row["WAPE"])
        for row in (scores.loc[MODEL_NAME], scores.loc[baseline])
    )
    outcome = "Better than" if scores["MAE"][MODEL_NAME] < scores["MAE"][baseline] else "Worse than"
    outcome = "As good as" if model_error == baseline_error else outcome
    sentences = [f"{outcome} {baselines[baseline]}, which missed by {baseline_error}."]
    if (tested_count := backtest.by_series["MAE"].count()) != len(data.panel.keys):
        sentences.append(f"Measured on {tested_count:,} series.")
    unit = "series and " * (len(data.panel.keys) > 1) + format_duration(frequency, 1)
    return Card("error", f"Average past miss per {unit}", model_error, sentences)


def _describe_coverage(scores: pd.Series) -> tuple[list[Card], list[str]]:
    """Returns a card for the lowest level's coverage, and a warning if any level's is too low."""
    coverages = {
        float(name.removeprefix("coverage-")): coverage
        for name, coverage in scores.filter(like="coverage-").items()
    }
    if not coverages:
        return [], []
    warnings = [
        f"The ranges ran too narrow: the {level:g}% range held only {coverage:.0%} of past "
        "values. Allow for larger misses than the chart shows."
        for level, coverage in coverages.items()
        if 1 - coverage > _MAX_MISS_RATIO * (1 - level / 100) + _MIN_DIFFERENCE
    ]
    level = min(coverages)
    sentence = f"How often a series' actual value fell within its {level:g}% range."
    card = Card("coverage", "The likely range held", f"{coverages[level]:.0%}", [sentence])
    return [card], warnings[:1]
