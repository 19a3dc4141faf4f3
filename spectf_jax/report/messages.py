"""The page's lists of sentences: its limitations, and how the tables were read."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from spectf_jax.errors import format_count
from spectf_jax.forecaster.live import format_adjustment, list_applied_adjustments
from spectf_jax.forecaster.statements import describe_statements
from spectf_jax.report.formatting import format_list
from spectf_jax.report.indexing import has_common_grid
from spectf_jax.report.report_data import ReportData
from spectf_jax.tables.table import Table

_MAX_MESSAGES = 100
_MAX_NAMES = 10


def list_limitations(data: ReportData, node_table: pd.DataFrame) -> list[str]:
    """Returns a sentence for each result that is absent or that covers only some series."""
    panel, hierarchy, sentences = data.panel, data.hierarchy, [*data.limitations]

    def add_series_sentence(mask: np.ndarray, predicate: str) -> None:
        if mask.any():
            names = format_list(hierarchy.list_names(mask), _MAX_NAMES)
            count = format_count(mask.sum(), "series has", "series have")
            sentences.append(f"{count} {predicate}: {names}.")

    if not has_common_grid(panel):
        sentences.append("The series fall on different dates, so they have no totals.")
    elif hierarchy.total_count:
        add_series_sentence(~hierarchy.aligned_mask, "another last date, and no part in any total")
        is_history = np.arange(len(panel.values)) < panel.last_rows[panel.series]
        if (np.isnan(panel.raw_values) & is_history & hierarchy.aligned_mask[panel.series]).any():
            sentences.append("Some past values are not known, and the totals' history lacks them.")
    elif not hierarchy.aligned_mask.all():
        sentences.append("The series end on different dates, so they have no totals.")
    if data.backtest:
        series = node_table.loc[hierarchy.series_nodes]
        is_tested = series["tested_count"].to_numpy() > 0
        has_total_error = series["total_error"].notna().to_numpy()
        add_series_sentence(~is_tested, "no past miss, as the dates of the tests do not cover them")
        add_series_sentence(
            is_tested & ~has_total_error, "no past miss in percent, as the tested values sum to 0"
        )
    has_causes = data.columns.known or panel.events or panel.notes
    if has_causes and 0 < len(data.explained_series) < len(panel.keys):
        sentences.append(
            "Causes other than adjustments and statements are measured only in the "
            f"{len(data.explained_series)} largest series."
        )
    return sentences


def list_reading_messages(data: ReportData) -> list[str]:
    """Returns `data.messages`, except those on adjustments and statements, which have tables."""
    tabulated = set(map(format_adjustment, list_applied_adjustments(data.panel, data.horizon)))
    if (statements := data.inputs.tables.statements) and (statements.applied or statements.unused):
        tabulated.update(describe_statements(statements, is_stored=False))
    messages = [message for message in data.messages if message not in tabulated]
    omitted_count = len(messages) - _MAX_MESSAGES
    return messages[:_MAX_MESSAGES] + [f"And {omitted_count:,} more."] * (omitted_count > 0)


def strip_directories(messages: list[str], sources: Iterable[object]) -> list[str]:
    """Returns `messages` with the path of each table or path in `sources` cut to its file name."""
    paths = {
        # The name of a workbook's table may end with a note on its sheet.
        source.name.partition(" (sheet ")[0] if isinstance(source, Table) else str(source)
        for source in sources
        if isinstance(source, Table | Path)
    }
    for path in sorted(paths, key=len, reverse=True):
        messages = [message.replace(path, Path(path).name or path) for message in messages]
    return messages
