"""Selects the series that are copied to every partition, so that all infer the same time grid.

Some properties are inferred from all series together: the date up to which absent rows are zeros,
which series have ended, a log's first and last periods, and the frequency. So each partition also
forecasts the series that starts first, the one that ends last and the one with the most dates.
"""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from spectf_jax.distributed.partitioning import build_table, hash_ids
from spectf_jax.tables.gridded_table import assign_column_roles
from spectf_jax.tables.options import ReadOptions
from spectf_jax.tables.parsed_rows import parse_rows
from spectf_jax.tables.time.zones import to_microseconds


class ReferenceCandidate(NamedTuple):
    """The `rows` of the series with a partition's highest `score` on one criterion."""

    score: int
    rows: pd.DataFrame


def find_candidates(
    frame: pd.DataFrame, table_name: str, options: ReadOptions, has_integer_steps: bool
) -> list[ReferenceCandidate]:
    """Returns one candidate for each criterion, or none if the partition `frame` has no values."""
    if not options.id_col:
        return [ReferenceCandidate(0, frame)]  # A table without ids is a single partition.
    if options.target_cols:
        options = dataclasses.replace(options, known_cols=(), past_cols=())
    table, columns = assign_column_roles(
        build_table(frame, table_name), options, has_inline_text=False
    )
    rows = parse_rows(table, columns, options, as_steps=has_integer_steps)
    if not rows.observed_mask.any():
        return []
    rows = rows.select_rows(rows.observed_mask)
    timestamps = to_microseconds(rows.times)
    date_counts = np.bincount(rows.series, ~rows.find_repeats(timestamps)).astype(int)
    row_hashes, series_hashes = hash_ids(frame, options.id_col), hash_ids(rows.keys, columns.ids)
    return [
        ReferenceCandidate(
            int(scores.max()), frame[row_hashes == series_hashes[rows.series[scores.argmax()]]]
        )
        for scores in (-timestamps, timestamps, date_counts[rows.series])
    ]


def select_reference_rows(
    partition_candidates: Iterable[list[ReferenceCandidate]],
) -> pd.DataFrame | None:
    """Returns the rows of each criterion's highest-scoring candidate, or None if there are none."""
    selected: list[ReferenceCandidate] = []
    for candidates in filter(None, partition_candidates):
        pairs = zip(selected or candidates, candidates, strict=True)
        selected = [max(pair, key=lambda candidate: candidate.score) for pair in pairs]
    if not selected:
        return None
    rows = pd.concat([candidate.rows for candidate in selected])
    return rows[~rows.index.duplicated()]  # One series may be selected for several criteria.
