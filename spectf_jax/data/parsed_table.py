"""Tables of adjustments or events in a form that does not depend on one panel."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from spectf_jax.data.timeline import Timeline
from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.columns.ids import NO_SERIES, format_ids, match_series
from spectf_jax.tables.table import Table


@dataclasses.dataclass(frozen=True, eq=False)
class ParsedTable:
    """Rows whose dates are parsed, and whose ids are not yet matched with series.

    Attributes:
        ids: The ids as text, under the names of the series' id columns. Empty cells match all.
        rows: The other columns, with the same index. Dates are instants in microseconds.
        has_timezone: Whether the instants count in UTC rather than in wall-clock time.
    """

    ids: Table
    rows: pd.DataFrame
    has_timezone: bool

    @classmethod
    def from_table(
        cls, table: Table, id_columns: Mapping[str, str], rows: pd.DataFrame, timeline: Timeline
    ) -> "ParsedTable":
        """Reads the ids of `rows` from `table`. `id_columns` maps series' columns to `table`'s."""
        cells = table.frame.loc[rows.index]
        ids = {
            key: format_ids(cells[name]).where(cells[name].notna())
            for key, name in id_columns.items()
        }
        ids_table = Table(pd.DataFrame(ids, rows.index), table.name)
        return cls(ids_table, rows, timeline.time_reference.zone is not None)

    @classmethod
    def from_json(cls, data: dict[str, Any], name: str) -> "ParsedTable":
        """Inverts `to_json`. Messages refer to the table by `name`."""
        ids, rows = (pd.DataFrame(data[key], data["index"]) for key in ("ids", "rows"))
        rows = rows.astype(dict.fromkeys(data["float_columns"], float))
        return cls(Table(ids, name), rows, data["has_timezone"])

    def to_json(self) -> dict[str, Any]:
        """Returns JSON values, without any `reason` or the table's name, which may be a path."""
        ids, rows = (
            frame.astype(object).where(frame.notna(), None).to_dict("list")
            for frame in (self.ids.frame, self.rows.drop(columns="reason", errors="ignore"))
        )
        return {
            "index": self.rows.index.tolist(),
            "ids": ids,
            "rows": rows,
            "float_columns": list(self.rows.select_dtypes(float)),
            "has_timezone": self.has_timezone,
        }

    def append_rows(self, other: "ParsedTable") -> "ParsedTable":
        """Returns this table followed by `other`, whose rows are numbered on from its last."""
        offset = self.rows.index.max()
        ids, rows = (
            pd.concat([first, second.set_axis(second.index + offset)])
            for first, second in ((self.ids.frame, other.ids.frame), (self.rows, other.rows))
        )
        name = f"{self.ids.name} and, after row {offset}, {other.ids.name.lower()}"
        if "reason" in rows:
            rows["reason"] = rows["reason"].fillna("")
        return dataclasses.replace(self, ids=Table(ids, name), rows=rows)

    def match_id_columns(self, keys: pd.DataFrame) -> dict[str, str]:
        """Maps the columns of `keys` to those of `ids` with the same name, in any case."""
        return {name: column for name in keys if (column := self.ids.find_column([name]))}

    def match_series(self, keys: pd.DataFrame, timeline: Timeline) -> pd.Series:
        """Returns the series among `keys` that each row applies to, as `ids.match_series` does."""
        if self.has_timezone != (timeline.time_reference.zone is not None):
            raise InputError(
                f"{self.ids.name}: the series had {'a' if self.has_timezone else 'no'} time zone "
                f"at the fit, and must again. See {format_option('timezone')}."
            )
        id_columns = self.match_id_columns(keys)
        series = match_series(self.ids, id_columns, keys)
        unknown_ids = self.ids.frame.drop(columns=list(id_columns.values()))
        return series.mask(unknown_ids.notna().any(axis=1)[series.index].to_numpy(), NO_SERIES)


@dataclasses.dataclass(frozen=True, eq=False)
class CompiledStatements:
    """What statements compile to. A saved model has `adjustments` and `covariates`, but no text.

    Attributes:
        adjustments: Their adjustments, if there are any.
        covariates: Their covariate paths, as in `ParsedStatements`.
        table: The adjustments as a table for the user to edit.
        applied: Each applied sentence and its reading.
        unused: Each unused sentence and the reason.
        expiry_date: The ISO date up to which endless recurrences were expanded, if there are any.
    """

    adjustments: ParsedTable | None
    covariates: pd.DataFrame
    table: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)
    applied: Sequence[tuple[str, str]] = ()
    unused: Sequence[tuple[str, str]] = ()
    expiry_date: str | None = None

    @classmethod
    def from_json(cls, data: dict[str, Any], name: str) -> "CompiledStatements":
        """Inverts `to_json`. Messages refer to the statements by `name`."""
        adjustments = data["adjustments"] and ParsedTable.from_json(data["adjustments"], name)
        return cls(
            adjustments,
            pd.DataFrame(data["covariates"], dtype=object),
            expiry_date=data["expiry_date"],
        )

    def to_json(self) -> dict[str, Any]:
        """Returns JSON values."""
        paths = self.covariates.drop(columns="source", errors="ignore")
        return {
            "adjustments": self.adjustments and self.adjustments.to_json(),
            "covariates": paths.astype(object).where(paths.notna(), None).to_dict("list"),
            "expiry_date": self.expiry_date,
        }


class StoredTables(NamedTuple):
    """The tables that a model stores from its fit, for later forecasts."""

    adjustments: ParsedTable | None = None
    events: ParsedTable | None = None
    statements: CompiledStatements | None = None
