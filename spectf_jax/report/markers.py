"""The markers under a chart: events, covariates, notes and adjustments, by date."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from spectf_jax.data.panel import EventKind, Panel
from spectf_jax.report.adjustments import label_rules
from spectf_jax.report.formatting import truncate_text
from spectf_jax.report.indexing import find_rows
from spectf_jax.report.report_data import ReportData
from spectf_jax.tables.columns.categories import decode_levels

# A covariate has markers only if it equals its median on at least this fraction of the steps.
_MIN_MEDIAN_FRACTION = 0.5
_MAX_TEXTS_PER_MARKER = 4


def build_markers(data: ReportData, points: pd.DataFrame) -> pd.DataFrame:
    """Returns `node`, `date`, `kind` and `text` at `points`, which has `node` and `date`.

    A total has the markers of all its series.
    """
    frames = [
        *_list_event_markers(data.panel),
        *_list_covariate_markers(data),
        *_list_note_markers(data),
        *_list_adjustment_markers(data),
    ]
    frames = [frame for frame in frames if len(frame)]
    if not frames:
        return pd.DataFrame(columns=["node", "date", "kind", "text"], dtype=int)
    markers = pd.concat(frames, ignore_index=True)
    rows = markers.pop("row").to_numpy()
    series, dates = data.panel.series[rows], data.date_indices[rows]
    markers = pd.concat(
        markers.assign(node=nodes[series], date=dates).merge(points)
        for nodes in data.hierarchy.memberships
    )
    markers = (
        markers.drop_duplicates().groupby(["node", "date", "kind"]).head(_MAX_TEXTS_PER_MARKER)
    )
    return markers.assign(text=markers["text"].map(truncate_text))


def _list_event_markers(panel: Panel) -> Iterator[pd.DataFrame]:
    if (events := panel.events) is not None:
        kinds = np.where(events.kind == EventKind.HOLIDAY, "holiday", "event")
        texts = np.array(events.texts, object)[events.text_index]
        is_visible = events.visible <= panel.last_rows[panel.series[events.rows]]
        yield pd.DataFrame({"row": events.rows, "kind": kinds, "text": texts})[is_visible]


def _list_covariate_markers(data: ReportData) -> Iterator[pd.DataFrame]:
    """Yields the rows where a sparse covariate, such as a promotion, differs from its median."""
    panel = data.panel
    for index, name in enumerate(data.columns.known):
        values, levels = pd.Series(panel.future_covariates[:, index]), panel.categories[index]
        is_median = values == values.groupby(panel.series).transform("median")
        is_sparse = is_median.groupby(panel.series).transform("mean") >= _MIN_MEDIAN_FRACTION
        rows = np.flatnonzero(is_sparse & values.notna() & ~is_median)
        codes, unique_values = pd.factorize(values.to_numpy()[rows])
        texts = [
            f"{name}: {value or 'none'}" if levels else f"{name}: {value:g}"
            for value in decode_levels(unique_values, levels)
        ]
        yield pd.DataFrame({"row": rows, "kind": "input", "text": np.array(texts, object)[codes]})


def _list_note_markers(data: ReportData) -> Iterator[pd.DataFrame]:
    """Yields only the notes that change the forecast."""
    if data.explanation is not None and len(notes := data.explanation.notes):
        rows = find_rows(data.panel, notes, data.columns.time)
        yield pd.DataFrame({"row": rows, "kind": "note", "text": notes["text"]})


def _list_adjustment_markers(data: ReportData) -> Iterator[pd.DataFrame]:
    panel = data.panel
    if panel.adjustments is not None:
        spans, rules = panel.adjustments.spans, label_rules(data.inputs)
        first_future_rows = panel.last_rows[panel.series[spans.start]] + 1
        spans = spans.clip_rows(np.where(spans.cleans, 0, first_future_rows), spans.stop)
        coverage = spans.expand_rows()
        kinds, texts = rules["kind"], rules["when"] + ": " + rules["text"]
        yield pd.DataFrame(
            {
                "row": coverage.step,
                "kind": kinds.to_numpy()[coverage.rule],
                "text": texts.to_numpy()[coverage.rule],
            }
        )
