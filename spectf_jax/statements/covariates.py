"""Applies the covariate rows of parsed statements to a frame."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from spectf_jax.statements.compiler import Row
from spectf_jax.statements.context import StatementContext


def _parse_bounds(row: Row) -> tuple[pd.Timestamp, pd.Timestamp]:
    """Returns the start and the exclusive end of `row`."""
    if pd.isna(row.get("date")):
        return pd.Timestamp.min, pd.Timestamp.max
    start, end = pd.Timestamp(row["date"]), row.get("end_date")
    if pd.isna(end) or end == "onwards":
        return start, start if pd.isna(end) else pd.Timestamp.max
    return start, pd.Timestamp(end) + pd.Timedelta(days=int(":" not in str(end)))


def reaches_forecast(rows: Sequence[Row], context: StatementContext) -> bool:
    """Whether any of `rows` extends past the last observation."""
    return any(
        start >= context.forecast_start or end > context.forecast_start
        for start, end in map(_parse_bounds, rows)
    )


def has_past_and_future(rows: Sequence[Row], context: StatementContext) -> bool:
    """Whether `rows` give a new covariate two values to learn from, or a past and a forecast."""
    bounds = [_parse_bounds(row) for row in rows]
    has_past = any(start < context.last_date for start, _ in bounds)
    has_future = any(end >= context.forecast_start for _, end in bounds)
    return has_past and has_future and len({row.get("value") for row in rows}) > 1


def apply_covariate_paths(paths: pd.DataFrame, frame: pd.DataFrame, time_col: str) -> pd.DataFrame:
    """Returns a copy of `frame` with the stated covariate values.

    Later rows of `paths` override earlier ones. Rows with a `date` and no `end_date` are samples,
    and numbers are interpolated linearly between them.

    Args:
        paths: `ParsedStatements.covariates`.
        frame: The past and future rows, with the id columns. A new covariate becomes a column,
            which is NaN wherever no value is stated. `percent` and `add` change the values that
            `frame` already has.
        time_col: The datetime column of `frame`.
    """
    frame, times = frame.copy(), frame[time_col].dt.tz_localize(None)
    reserved = ("date", "end_date", "covariate", "value", "percent", "add", "published", "source")
    id_columns = [name for name in paths if name not in reserved]
    for (name, *ids), group in paths.groupby(["covariate", *id_columns], dropna=False, sort=False):
        values = (
            frame[name].astype(object) if name in frame else pd.Series(np.nan, frame.index, object)
        )
        is_selected = pd.Series(True, frame.index)
        for column, value in zip(id_columns, ids, strict=True):
            if pd.notna(value):
                is_selected &= frame[column] == value if column in frame else False
        samples = {}
        for row in group.to_dict("records"):
            start, end = _parse_bounds(row)
            mask = is_selected & (times >= start) & (times < end)
            if start == end:
                samples[start] = row["value"]
            elif pd.notna(row.get("value")):
                values[mask] = row["value"]
            else:
                percent, addend = np.nan_to_num(
                    np.array([row.get("percent"), row.get("add")], float)
                )
                values[mask] = values[mask] * (1 + percent / 100) + addend
        if samples:
            knots = pd.Series(samples, dtype=float).sort_index()
            knots = knots.reindex(knots.index.union(times.unique()))
            interpolated = times.map(knots.interpolate("time", limit_area="inside"))
            values = values.mask(is_selected & interpolated.notna(), interpolated)
        frame[name] = values.infer_objects()
    return frame
