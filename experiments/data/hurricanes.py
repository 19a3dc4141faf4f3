"""Turns the National Hurricane Center's advisories into wind series and notes."""

from typing import Any

import pandas as pd
import rdata

from experiments.data import sources

_YEARS = ("2017", "2018")
_ADVISORY_HOURS = (3, 9, 15, 21)  # UTC. Advisories at other hours are irregular updates.
_MIN_ADVISORIES = 4
# From the storm's position up to its pressure. Headlines, warnings and hazards are excluded.
_NARRATIVE = (
    r"(At \d{3,4} [AP]M .*?) (?:The (?:latest )?(?:estimated )?minimum central|HAZARDS AFFECTING)"
)
_KEYS = ["unique_id", "ds"]


def read_tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns each storm's sustained wind in knots, and the advisory texts at the same times."""
    return convert_advisories(
        _read_rda("rrricanesdata/adv.rda"), _read_rda("rrricanesdata/public.rda")
    )


def convert_advisories(
    forecast_advisories: pd.DataFrame, public_advisories: pd.DataFrame
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Returns the series from `forecast_advisories`, and the notes from `public_advisories`."""
    series = (
        _select_scheduled_advisories(forecast_advisories)
        .rename(columns={"Wind": "y"})[[*_KEYS, "y"]]
        .dropna()
    )
    series = series.drop_duplicates(_KEYS)
    series = series[series.groupby("unique_id")["y"].transform("size") >= _MIN_ADVISORIES]

    notes = _select_scheduled_advisories(public_advisories).merge(series, on=_KEYS)
    contents = notes["Contents"].str.split().str.join(" ")
    notes["text"] = contents.str.extract(_NARRATIVE)[0]
    return series.reset_index(drop=True), notes[[*_KEYS, "text"]].dropna()


def _select_scheduled_advisories(table: pd.DataFrame) -> pd.DataFrame:
    table = table.assign(unique_id=table["Key"], ds=pd.to_datetime(table["Date"], unit="s"))
    is_scheduled = table["ds"].dt.hour.isin(_ADVISORY_HOURS) & (table["ds"].dt.minute == 0)
    is_in_years = table["unique_id"].str.endswith(_YEARS)
    return table[is_scheduled & is_in_years].sort_values(_KEYS, kind="stable")


def _read_rda(name: str) -> pd.DataFrame:
    """Reads an R data file's one table. Times are left as seconds since 1970."""
    constructors: dict[Any, Any] = dict(rdata.conversion.DEFAULT_CLASS_MAP)
    constructors |= {"tbl_df": constructors["data.frame"], "POSIXct": lambda seconds, _: seconds}
    (table,) = rdata.read_rda(sources.locate_file(name), constructor_dict=constructors).values()
    return table
