"""The effect of each event, covariate, note, adjustment and statement on each node."""

import numpy as np
import pandas as pd

from spectf_jax.data.panel import EVENT_LEAD, EventKind, Panel
from spectf_jax.errors import format_count
from spectf_jax.forecaster.effects import OTHERS
from spectf_jax.report.adjustments import CAUSE_KEY
from spectf_jax.report.formatting import format_intervals, format_step, truncate_text
from spectf_jax.report.indexing import find_rows
from spectf_jax.report.report_data import ReportData

_MAX_LISTED_CAUSES = 10
_KIND_LABELS = {
    "input": "Input",
    "event": "Event",
    "holiday": "Holiday",
    "date": "Calendar",
    "notes": "Note",
    "adjustment": "Adjustment",
    "statement": "Statement",
    "overlap": "",
}


def list_event_entries(panel: Panel, min_lead_time: int, max_lead_time: int) -> pd.DataFrame:
    """Returns `series`, `row`, `first` and `CAUSE_KEY` of the visible events in those steps."""
    if (events := panel.events) is not None:
        cutoffs = panel.last_rows[panel.series[events.rows]]
        lead_times = events.rows - cutoffs
        mask = (lead_times >= min_lead_time) & (lead_times <= max_lead_time)
        events = events.select(mask & (events.visible <= cutoffs))
    if events is None:
        return pd.DataFrame(columns=["series", "row", "first", *CAUSE_KEY], dtype=int)
    used_indices, indices = np.unique(events.interval_index, return_inverse=True)
    first, last = events.intervals[used_indices].T
    return pd.DataFrame(
        {
            "series": panel.series[events.rows],
            "row": events.rows,
            "first": first[indices],
            "kind": np.where(events.kind == EventKind.HOLIDAY, "holiday", "event"),
            "text": np.array(events.texts, object)[events.text_index],
            "when": format_intervals(panel, first, last)[indices],
        }
    )


def compute_node_effects(data: ReportData) -> pd.DataFrame:
    """Returns `node`, `CAUSE_KEY`, `scope`, `peak` and `effect`, largest absolute effect first.

    `effect` is summed over the horizon. A cause with no dates of its own has an empty `when`, and
    in `peak` the index of the date on which it is strongest.
    """
    frames = [_attribute_model_effects(data), data.adjustment_effects]
    frames = [frame for frame in frames if frame is not None and len(frame)]
    if not frames:
        return pd.DataFrame(columns=["node", *CAUSE_KEY, "scope", "peak", "effect"], dtype=int)
    effects = pd.concat(frames).reindex(columns=["series", *CAUSE_KEY, "peak", "effect"])
    effects = effects[effects["effect"] != 0].fillna({"peak": -1}).astype({"peak": int})
    by_date = data.hierarchy.sum_by_node(effects, [*CAUSE_KEY, "peak"])
    by_cause = by_date.sort_values("effect", key=np.abs).groupby(["node", *CAUSE_KEY])
    sums = by_cause.agg({"peak": "last", "effect": "sum"}).reset_index()
    scopes = format_scopes(data, effects[effects["when"] != ""])
    sums = sums.merge(scopes, how="left").fillna({"scope": ""})
    return sums.sort_values("effect", key=np.abs, ascending=False, kind="stable", ignore_index=True)


def format_scopes(data: ReportData, frame: pd.DataFrame) -> pd.DataFrame:
    """Returns each distinct `CAUSE_KEY` of `frame` in order, with its `series` named in `scope`."""
    series = frame["series"].to_numpy(int)
    cause_indices = frame.groupby(CAUSE_KEY, sort=False).ngroup().to_numpy()
    groups = pd.Series(series).groupby(cause_indices).indices
    scopes = [data.hierarchy.format_scope(np.unique(series[groups[x]])) for x in range(len(groups))]
    return frame[CAUSE_KEY].drop_duplicates().assign(scope=pd.array(scopes, object))


def build_cause_rows(data: ReportData, node_effects: pd.DataFrame) -> pd.DataFrame:
    """Returns each `node`'s largest causes as display text, and the sum of its others."""
    if node_effects.empty:
        return node_effects.drop(columns="peak")
    is_listed = node_effects.groupby("node").cumcount() < _MAX_LISTED_CAUSES
    rows = node_effects[is_listed]
    peaks = {
        index: f"strongest: {format_step(data.panel, data.dates[index])}" if index >= 0 else ""
        for index in rows["peak"].unique()
    }
    rows = rows.drop(columns="peak").assign(
        kind=rows["kind"].replace(_KIND_LABELS),
        text=rows["text"].map(truncate_text),
        when=rows["when"].where(rows["when"] != "", rows["peak"].map(peaks)),
    )
    others = node_effects[~is_listed].groupby("node")["effect"].agg(["sum", "size"])
    remainders = pd.DataFrame(
        {
            "node": others.index,
            "text": [
                f"{format_count(count, 'smaller cause')} together" for count in others["size"]
            ],
            "effect": others["sum"].to_numpy(),
        }
    ).assign(kind="", when="", scope="")
    return pd.concat([rows, remainders], ignore_index=True) if len(others) else rows


def _attribute_model_effects(data: ReportData) -> pd.DataFrame | None:
    """Returns the explanation's effects by step, with each assigned to the nearest occurrence.

    `Explanation.effects` sums all the events of a series that have the same text.
    """
    if data.explanation is None or data.explanation.effects.empty:
        return None
    panel, frame = data.panel, data.explanation.effects
    rows = find_rows(panel, frame, data.columns.time)
    is_remainder = frame["name"] == OTHERS
    effects = pd.DataFrame(
        {
            "series": panel.series[rows],
            "row": rows,
            "peak": data.date_indices[rows],
            "kind": frame["kind"],
            "text": frame["name"].mask(is_remainder, "Other " + frame["kind"] + "s"),
            "effect": frame["effect"].astype(float),
        }
    )[rows >= 0]
    entries = list_event_entries(panel, -EVENT_LEAD, data.horizon + EVENT_LEAD)
    key = ["series", "kind", "text"]
    occurrences = entries.drop_duplicates([*key, "row", "when"])[[*key, "row", "when"]]
    occurrences = occurrences.astype(effects.dtypes[key].to_dict() | {"when": object})
    pairs = effects.reset_index(names="step").merge(
        occurrences, how="left", on=key, suffixes=("", "_event")
    )
    distances = (pairs["row"] - pairs["row_event"]).abs().fillna(0)
    pairs = pairs[distances == distances.groupby(pairs["step"]).transform("min")]
    tie_counts = pairs.groupby("step")["step"].transform("size")
    return pairs.assign(effect=pairs["effect"] / tie_counts, when=pairs["when"].fillna(""))
