"""Finds the rows of a panel that each adjustment covers, and the fraction of each."""

from typing import Any

import numpy as np
import pandas as pd

from spectf_jax.data.adjustments import Adjustments, Spans
from spectf_jax.data.changes import AMOUNTS, Segments
from spectf_jax.data.dated_text import UNDATED
from spectf_jax.data.parsed_table import ParsedTable
from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import DataWarning, InputError, format_count, format_option
from spectf_jax.tables.columns.ids import (
    NO_SERIES,
    count_series_pairs,
    expand_series_pairs,
    match_series,
)
from spectf_jax.tables.table import format_names
from spectf_jax.tables.time.frequency import Frequency

MAX_ADJUSTED_STEPS = 50_000_000
_MICROSECONDS_PER_SECOND = 1_000_000
_JITTER_FRACTION = 0.01  # Of a step under a day, by which timestamps may be early or late.
_AMOUNT_FORMATS = {
    "percent": "{:+.10g}%",
    "add": "add {:.10g}",
    "at_least": "at least {:.10g}",
    "at_most": "at most {:.10g}",
    "set_to": "set to {:.10g}",
}


def align_adjustments(
    table: ParsedTable, timeline: Timeline, keys: pd.DataFrame, horizon: int, checked_count: int
) -> tuple[Adjustments, list[str]]:
    """Returns the adjustments on the timeline's panel, and warnings about rows that are unused.

    The warnings cover only the first `checked_count` rows of `table`.
    """
    panel, rules = timeline.panel, table.rows
    matched_series = table.match_series(keys, timeline)
    spans = _compute_spans(table, timeline, matched_series[matched_series != NO_SERIES], horizon)
    _check_bounds(table, spans, timeline)
    has_no_series = rules.index.isin(matched_series.index[matched_series == NO_SERIES])
    has_no_step = ~has_no_series & ~np.isin(np.arange(len(rules)), spans.rule)
    warnings: list[str] = []
    for mask, problem in (
        (has_no_series, "no series"),
        (has_no_step, "no step from the first row to the end of the forecast"),
        (
            _mask_probable_labels(rules, spans, timeline),
            "only the day that labels a longer step; for the whole step, set 'date' and "
            "'end_date' to its first and last day",
        ),
    ):
        mask = mask & (np.arange(len(rules)) < checked_count)
        if mask.any():
            count = format_count(mask.sum(), "row matches", "rows match")
            row_numbers = format_names(rules.index[mask].tolist())
            warnings.append(DataWarning(f"{table.ids.name}: {count} {problem}: {row_numbers}."))
    metadata = _describe_rules(table, keys, matched_series)
    season_length = _get_season_length(panel.frequency)
    return Adjustments(rules, metadata, spans, panel.values, season_length), warnings


def _compute_spans(
    table: ParsedTable, timeline: Timeline, matched_series: pd.Series, horizon: int
) -> Spans:
    panel, rules, frequency = timeline.panel, table.rows, timeline.panel.frequency
    _check_step_count(count_series_pairs(matched_series.to_numpy(), len(panel.keys)))
    pair, series = expand_series_pairs(matched_series.to_numpy(), len(panel.keys))
    rule = rules.index.get_indexer(matched_series.index)[pair]
    first, last, published = (
        rules[name].to_numpy()[rule] for name in ("first", "last", "published")
    )
    last_rows = panel.last_rows[series]
    stop_rows = np.minimum(last_rows + 1 + horizon, panel.starts[series + 1])
    period_starts, period_stops = timeline.compute_periods()
    if timeline.dates_mark is None:
        # A rule with no start date does not act on the past, so a boundary there is irrelevant.
        earliest = period_starts[np.where(first == UNDATED, last_rows, panel.starts[series])]
        boundaries = np.stack([first, last + 1])
        is_ambiguous = (boundaries > earliest) & (boundaries < period_stops[stop_rows - 1])
        for row_number in rules.index[rule[is_ambiguous.any(axis=0)]][:1]:
            raise InputError(
                f"{table.ids.name}, row {row_number}: the steps that it covers depend on whether "
                f"the series' dates are the start or the end of their period of {frequency}. Set "
                f"{format_option('dates_mark')} to start or end."
            )

    covers_whole_steps = (first == last) | (frequency.unit == "step")
    tolerance = _JITTER_FRACTION * (frequency.unit == "second")
    margin = int(tolerance * frequency.count * _MICROSECONDS_PER_SECOND)
    # The margin moves both ends of an interval inwards, and an instant into the period it labels.
    if timeline.dates_mark == "end":
        first, last = (x - 2 * margin * (first == last) for x in (first, last))
    start = timeline.find_first_rows(period_stops - margin, series, first + 1)
    stop = timeline.find_first_rows(period_starts + margin, series, last + 1)
    is_in_period = period_starts[start.clip(max=stop_rows - 1)] - margin <= first
    stop = np.where(first == last, start + is_in_period, stop)

    def compute_fractions(instants: np.ndarray, rows: np.ndarray) -> np.ndarray:
        rows = rows.clip(0, len(period_starts) - 1)
        starts, stops = period_starts[rows], period_stops[rows]
        return (instants.clip(starts, stops) - starts) / (stops - starts).clip(min=1)

    start_fraction = compute_fractions(first, start)
    stop_fraction = compute_fractions(last + 1, stop - 1)
    has_amount = rules[list(AMOUNTS)].notna().any(axis=1).to_numpy()[rule]
    cleans = (first != UNDATED) | rules["exclude"].to_numpy()[rule]
    spans = Spans(
        rule,
        start,
        stop,
        # Every rule is visible to the live forecast, regardless of its publication date.
        np.minimum(timeline.find_first_rows(timeline.cutoffs, series, published), last_rows),
        cleans & (rules["probability"].to_numpy()[rule] == 1),
        np.where(covers_whole_steps | (start_fraction <= tolerance), 0.0, start_fraction),
        np.where(covers_whole_steps | (stop_fraction >= 1 - tolerance), 1.0, stop_fraction),
    ).clip_rows(0, np.where(has_amount, stop_rows, last_rows + 1))
    spans = spans.select(spans.start < spans.stop)
    _check_step_count((spans.stop - spans.start)[spans.cleans].sum())
    return spans


def _mask_probable_labels(rules: pd.DataFrame, spans: Spans, timeline: Timeline) -> np.ndarray:
    """Returns the mask of the one-day rules whose date is the label of a multi-day step."""
    spans = spans.select(spans.stop_fraction - spans.start_fraction < 1)
    spans = spans.select(rules["is_single_date"].to_numpy()[spans.rule])
    label_days = timeline.get_local_days(
        timeline.time_reference.to_microseconds(timeline.panel.times.iloc[spans.start])
    )
    is_label = label_days == timeline.get_local_days(rules["first"].to_numpy()[spans.rule])
    return np.isin(
        np.arange(len(rules)), spans.rule[is_label & ~timeline.panel.frequency.is_subdaily]
    )


def _check_bounds(table: ParsedTable, spans: Spans, timeline: Timeline) -> None:
    """Raises `InputError` if one row's `at_least` is above another's `at_most` at some instant."""
    rules, panel = table.rows, timeline.panel
    at_least, at_most = rules["at_least"], rules["at_most"]
    may_conflict = (at_least > at_most.min()) | (at_most < at_least.max())
    spans = spans.select(may_conflict.to_numpy()[spans.rule])
    first_future_rows = panel.last_rows[panel.series[spans.start]] + 1
    spans = spans.clip_rows(np.where(spans.cleans, 0, first_future_rows), spans.stop)
    coverage = spans.expand_rows()
    rows, steps = np.unique(coverage.step, return_inverse=True)
    segments = Segments.from_coverage(rules, coverage._replace(step=steps), len(rows))
    for segment in np.flatnonzero(segments.at_least > segments.at_most)[:1]:
        step = segments.step[segment]
        lower, upper = segments.at_least[segment], segments.at_most[segment]
        candidates = rules.iloc[coverage.rule[steps == step]]
        lower_row = (candidates["at_least"] == lower).idxmax()
        upper_row = (candidates["at_most"] == upper).idxmax()
        date = str(panel.get_labels(rows[[step]])[0]).removesuffix(" 00:00:00")
        raise InputError(
            f"{table.ids.name}: 'at_least' {lower:.10g} in row {lower_row} is above 'at_most' "
            f"{upper:.10g} in row {upper_row}, "
            f"for the series {panel.format_name(panel.series[rows[step]])} on {date}."
        )


def _describe_rules(
    table: ParsedTable, keys: pd.DataFrame, matched_series: pd.Series
) -> list[dict[str, Any]]:
    """Returns each rule's `ids`, with the values that the series have, and its `description`."""
    examples = matched_series.groupby(level=0).first()[table.rows.index].to_numpy()
    metadata: list[dict[str, Any]] = [
        {"ids": {}, "description": _format_rule(rule)} for rule in table.rows.to_dict("records")
    ]
    for name, column in table.match_id_columns(keys).items():
        ids = keys[name].tolist()
        matches = match_series(table.ids, {name: column}, keys[[name]].drop_duplicates())
        has_id = matches.groupby(level=0).first()[table.rows.index] >= 0
        for index in np.flatnonzero(has_id & (examples >= 0)):
            metadata[index]["ids"][name] = ids[examples[index]]
    return metadata


def _format_rule(rule: dict[str, Any]) -> str:
    phrases = [
        text.format(rule[name]) for name, text in _AMOUNT_FORMATS.items() if pd.notna(rule[name])
    ]
    if rule["exclude"]:
        phrases.append("past values excluded")
    if rule["probability"] < 1:
        phrases.append(f"with probability {rule['probability']:.10g}")
    return ", ".join(phrases) + (f" ({rule['reason']})" if rule.get("reason") else "")


def _get_season_length(frequency: Frequency) -> int:
    """Returns the steps in a day or a week. A year earlier is too long ago to impute from."""
    has_short_season = frequency.unit == "second" or (frequency.unit, frequency.count) == ("day", 1)
    return round(frequency.seasons[0]) if has_short_season and frequency.seasons else 1


def _check_step_count(step_count: int) -> None:
    if step_count > MAX_ADJUSTED_STEPS:
        raise InputError(
            f"The adjustments cover {step_count:,} steps over all series, past the limit of "
            f"{MAX_ADJUSTED_STEPS:,}. Give them ids, or forecast fewer series at a time."
        )
