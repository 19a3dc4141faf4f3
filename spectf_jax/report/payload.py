"""Serializes the data that the page's scripts draw, within a limit on the file's size."""

import base64
import gzip
import json
from typing import Any

import numpy as np
import pandas as pd

from spectf_jax.forecaster.explanation import BANDS
from spectf_jax.report.curves import Curves
from spectf_jax.report.formatting import format_duration, format_horizon, format_step
from spectf_jax.report.indexing import find_rows, find_series_indices
from spectf_jax.report.markers import build_markers
from spectf_jax.report.report_data import ReportData

MAX_BYTES = 7_000_000  # Of the encoded data. Plotly adds another 2 MB.
_MAX_CELLS = 6_000_000  # More would rarely fit in `MAX_BYTES`, so they are not encoded.
_MIN_HISTORY_STEPS = 24
_SIGNIFICANT_DIGITS = 3  # Of the range of a node's values. Integer digits are never rounded.
_FRACTION_DECIMALS = 4
_FRACTION_COLUMNS = ("change", "total_error", "step_error", "bias")
_TEXT_COLUMNS = ("text", "when", "scope")
_COMPRESSION_LEVEL = 4

#: Frames by name, each with the column `node`.
Layers = dict[str, pd.DataFrame]


def encode_bytes(content: bytes) -> str:
    """Returns `content` compressed and in base64, which needs no escaping in HTML."""
    return base64.b64encode(gzip.compress(content, _COMPRESSION_LEVEL, mtime=0)).decode()


def build_payload(
    data: ReportData, curves: Curves, node_table: pd.DataFrame, cause_rows: pd.DataFrame
) -> tuple[str, list[str]]:
    """Returns the encoded data, and a sentence for each kind of data that it omits.

    To fit `MAX_BYTES` it drops old history, then the smallest nodes' charts, and then their rows.
    """
    all_layers = _build_layers(data, curves, cause_rows)
    # Node 0 is the one that the page opens on.
    sizes = node_table["total"].abs().mask(node_table.index == 0, np.inf)
    nodes_by_size = sizes.sort_values(ascending=False, kind="stable").index
    step_count = int(curves.history.groupby("node").size().max())
    chart_count = row_count = len(node_table)
    while True:
        layers = _truncate_layers(all_layers, step_count, nodes_by_size[:chart_count])
        if sum(layer.size for layer in layers.values()) <= _MAX_CELLS:
            table = node_table.loc[nodes_by_size[:row_count]].sort_index()
            content = _build_json(data, curves, table, layers)
            text = encode_bytes(
                json.dumps(content, separators=(",", ":"), allow_nan=False).encode()
            )
            if len(text) <= MAX_BYTES or not row_count:
                break
        if step_count > _MIN_HISTORY_STEPS and chart_count > 1:
            step_count = max(step_count * 2 // 3, _MIN_HISTORY_STEPS)
        elif chart_count > max(row_count // 100, 1):
            chart_count = chart_count * 2 // 3
        else:
            row_count //= 2
            chart_count = min(chart_count, row_count)
    limitations = []
    if step_count <= data.panel.steps[data.panel.last_rows].max():
        duration = format_duration(data.panel.frequency, step_count)
        limitations.append(f"Charts show the last {duration} of history.")
    for count, predicate in ((chart_count, "have a chart"), (row_count, "are listed")):
        if count < len(node_table):
            limitations.append(
                f"To keep this file small, only the {count:,} largest of the {len(node_table):,} "
                f"series and totals {predicate}."
            )
    return text, limitations


def _build_layers(data: ReportData, curves: Curves, cause_rows: pd.DataFrame) -> Layers:
    points = pd.concat([curves.history, curves.forecast])
    # Each date shows the backtest's longest lead time, if that covers all the node's series.
    backtest = curves.backtest.drop_duplicates(["node", "date"]).merge(
        curves.history.rename(columns={"value": "history"})
    )
    backtest = backtest[np.isclose(backtest["actual"], backtest["history"])].sort_values("date")
    layers = {
        "history": curves.history,
        "forecast": curves.forecast,
        "backtest": backtest[["node", "date", "value"]],
    }
    values = points.groupby("node")["value"]
    ranges = (values.max() - values.min()).where(lambda x: x > 0, values.max().abs())
    exponents = np.floor(np.log10(ranges.where(ranges > 0, 1)))
    factors = 10 ** (_SIGNIFICANT_DIGITS - 1 - exponents).clip(lower=0)
    for name, layer in layers.items():
        factor, amounts = layer["node"].map(factors), layer.select_dtypes("floating")
        layers[name] = layer.assign(**amounts.mul(factor, axis=0).round().div(factor, axis=0))
    markers = build_markers(data, points[["node", "date"]].drop_duplicates())
    return layers | {"markers": markers, "causes": cause_rows} | _build_fusion_layers(data)


def _build_fusion_layers(data: ReportData) -> Layers:
    """Returns `spectrum` and `attention`, which are empty unless the model uses notes."""
    if data.explanation is None or not data.uses_notes:
        return dict.fromkeys(("spectrum", "attention"), pd.DataFrame({"node": []}, dtype=int))
    panel, nodes = data.panel, data.hierarchy.series_nodes
    spectrum, attention = data.explanation.spectrum, data.explanation.attention
    attention = attention[attention[list(BANDS)].any(axis=1)]
    rows = find_rows(panel, attention, data.columns.time)
    amplitudes = spectrum[["frequency", "before", "after"]].astype(float).round(_FRACTION_DECIMALS)
    weights = attention[list(BANDS)].astype(float).round(_FRACTION_DECIMALS)
    return {
        "spectrum": amplitudes.assign(node=nodes[find_series_indices(panel, spectrum)]),
        "attention": weights.assign(node=nodes[panel.series[rows]], date=data.date_indices[rows]),
    }


def _truncate_layers(layers: Layers, step_count: int, nodes: pd.Index) -> Layers:
    """Returns the rows of `nodes`, with the last `step_count` steps of their history."""
    layers = {name: layer[layer["node"].isin(nodes)] for name, layer in layers.items()}
    layers["history"] = layers["history"].groupby("node").tail(step_count)
    first_dates = layers["history"].groupby("node")["date"].min()
    for name in ("backtest", "markers"):
        layers[name] = layers[name][layers[name]["date"] >= layers[name]["node"].map(first_dates)]
    return layers


def _build_json(
    data: ReportData, curves: Curves, node_table: pd.DataFrame, layers: Layers
) -> dict[str, Any]:
    """Returns each layer's columns sorted by node, with dates and texts dictionary-encoded."""

    def list_unique(*names: str) -> pd.Index:
        columns = [layer[name] for layer in layers.values() for name in names if name in layer]
        return pd.Index(pd.concat(columns).unique())

    date_indices, texts = list_unique("date").sort_values(), list_unique(*_TEXT_COLUMNS)
    dictionaries = {"date": date_indices} | dict.fromkeys(_TEXT_COLUMNS, texts)
    encoded_layers = {}
    for name, layer in layers.items():
        layer = layer.sort_values("node", kind="stable")
        codes = {key: x.get_indexer(layer[key]) for key, x in dictionaries.items() if key in layer}
        encoded_layers[name] = {
            "starts": [*np.searchsorted(layer["node"], node_table.index).tolist(), len(layer)],
            "columns": _convert_columns(layer.assign(**codes).drop(columns="node")),
        }
    panel, dates = data.panel, data.dates[date_indices]
    has_dates = isinstance(dates, pd.DatetimeIndex)
    return {
        "nodes": _convert_columns(
            node_table.round(dict.fromkeys(_FRACTION_COLUMNS, _FRACTION_DECIMALS))
        ),
        "layers": encoded_layers,
        "dates": (dates.strftime("%Y-%m-%dT%H:%M:%S.%f") if has_dates else dates).tolist(),
        "labels": [format_step(panel, date) for date in dates],
        "texts": texts.tolist(),
        "levels": curves.levels,
        "totalLevel": data.intervals and data.intervals.level,
        "horizon": data.horizon,
        "horizonText": format_horizon(panel.frequency, data.horizon),
        "stepText": format_duration(panel.frequency, 1),
        "covariateNames": ", ".join(data.columns.known).capitalize(),
        "bands": BANDS,
    }


def _convert_columns(frame: pd.DataFrame) -> dict[str, list[Any]]:
    """Returns each column as a list, with None for NaN."""
    return {name: cells.to_numpy(object, na_value=None).tolist() for name, cells in frame.items()}
