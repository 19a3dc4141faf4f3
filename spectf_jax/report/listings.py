"""The page's tables of upcoming events, statements and adjustments."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.report.adjustments import CAUSE_KEY, label_rules
from spectf_jax.report.causes import format_scopes, list_event_entries
from spectf_jax.report.formatting import format_amount, truncate_text
from spectf_jax.report.report_data import ReportData

_MAX_ROWS = 1000
EFFECT_HEADING = "Adds to the total"
_HEADINGS = {"when": "When", "scope": "Applies to", "effect": EFFECT_HEADING}


class Listing(NamedTuple):
    """A table of strings. `omitted_count` further rows exceed `_MAX_ROWS`."""

    element_id: str
    title: str
    headings: list[str]
    rows: list[list[str]]
    omitted_count: int


def build_listings(data: ReportData, node_effects: pd.DataFrame) -> list[Listing]:
    """Returns the tables that have rows. `node_effects` is the result of `compute_node_effects`."""
    root_effects = node_effects[node_effects["node"] == 0]
    statements = data.inputs.tables.statements
    applied = pd.DataFrame(statements.applied if statements else [], columns=["text", "reading"])
    unused = pd.DataFrame(statements.unused if statements else [], columns=["text", "reason"])
    # A sentence with several readings is one cause, so they share a row.
    applied = applied.groupby("text", sort=False, as_index=False).agg("; ".join)
    statement_effects = root_effects[root_effects["kind"] == "statement"].set_index("text")
    applied["effect"] = applied["text"].map(statement_effects["effect"].groupby("text").sum())
    tables = {
        ("events", "Coming events"): (_list_events(data, root_effects), {"text": "Event"}),
        ("statements", "Statements"): (applied, {"text": "Statement", "reading": "Read as"}),
        ("unused", "Sentences that were not used"): (unused, {"text": "Sentence", "reason": "Why"}),
        ("adjustments", "Adjustments"): (_list_adjustments(data, root_effects), {"text": "Change"}),
    }
    return [
        _build_listing(data, *names, frame, headings)
        for names, (frame, headings) in tables.items()
        if len(frame)
    ]


def _list_events(data: ReportData, root_effects: pd.DataFrame) -> pd.DataFrame:
    entries = list_event_entries(data.panel, 1, data.horizon).sort_values("first", kind="stable")
    if entries.empty:
        return entries
    events = _join_effects(format_scopes(data, entries), root_effects)
    # An event with no cause has no effect, unless it is in the remainder or was not explained.
    is_complete = len(data.explained_series) == len(data.panel.keys)
    has_remainder = (
        root_effects["kind"].isin(entries["kind"]) & (root_effects["when"] == "")
    ).any()
    if is_complete and not has_remainder:
        events["effect"] = events["effect"].fillna(0)
    elif not is_complete:
        events["effect"] = np.nan
    return events.assign(text=events["text"].map(truncate_text))


def _list_adjustments(data: ReportData, root_effects: pd.DataFrame) -> pd.DataFrame:
    if (adjustments := data.panel.adjustments) is None:
        return pd.DataFrame()
    rules, spans = label_rules(data.inputs), adjustments.spans
    frame = rules.iloc[spans.rule].assign(series=data.panel.series[spans.start])
    # A saved model has the rules of its statements, but not the sentences.
    statements = data.inputs.tables.statements
    if statements and statements.applied:
        frame = frame[frame["kind"] != "statement"]
    return _join_effects(format_scopes(data, frame), root_effects) if len(frame) else frame


def _join_effects(causes: pd.DataFrame, root_effects: pd.DataFrame) -> pd.DataFrame:
    if root_effects.empty:
        return causes.assign(effect=np.nan)
    return causes.merge(root_effects[[*CAUSE_KEY, "effect"]], how="left")


def _build_listing(
    data: ReportData, element_id: str, title: str, frame: pd.DataFrame, headings: dict[str, str]
) -> Listing:
    if len(data.panel.keys) == 1:
        frame = frame.drop(columns="scope", errors="ignore")
    if "effect" in frame and data.hierarchy.has_root and frame["effect"].notna().any():
        texts = ["" if np.isnan(x) else format_amount(x, signed=True) for x in frame["effect"]]
        frame = frame.assign(effect=texts)
    else:
        frame = frame.drop(columns="effect", errors="ignore")
    headings = {name: text for name, text in (headings | _HEADINGS).items() if name in frame}
    rows = frame[list(headings)].head(_MAX_ROWS).to_numpy().tolist()
    return Listing(element_id, title, list(headings.values()), rows, len(frame) - len(rows))
