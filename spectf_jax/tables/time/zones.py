"""Time zones: parsing UTC offsets, inferring a zone from them, and localizing times."""

import datetime
import re
import zoneinfo

import numpy as np
import pandas as pd

_OFFSET_HOURS_BY_ABBREVIATION = {
    **{"Z": 0, "UT": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2},
    **{"EET": 2, "EEST": 3, "MSK": 3, "HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10},
    **{"AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5, "EDT": -4, "CDT": -5, "MST": -7},
    **{"MDT": -6, "PST": -8, "PDT": -7},
}
_TIMESTAMP_PATTERN = re.compile(
    r"(?P<before>.*?(?:\d:\d\d(?::\d\d)?(?:[.,]\d+)?|\dT\d{2,6}|\d ?[AaPp][Mm]"
    r"|^\d{4}-\d\d-\d\d(?=Z|[+-]\d\d:))(?: ?[AaPp][Mm])?) ?"
    r"(?![AP]M\b)(?P<name>[A-Z]{1,5})? ?"
    r"(?:(?P<sign>[-+\u2212])(?P<hours>\d\d?)(?::?(?P<minutes>\d\d))?)?"
    r"(?P<after> \d{4})?(?: ?[(\[].*[)\]])?"
)
_MAX_OFFSET_HOURS = 14
# Many zones share one history of offsets. These are tried first, as the likeliest.
_COMMON_ZONES = (
    *("Europe/Paris", "Europe/London", "Europe/Athens", "America/New_York", "America/Chicago"),
    *("America/Denver", "America/Los_Angeles", "Australia/Sydney", "Pacific/Auckland"),
)


def split_offset(timestamp: str) -> tuple[str, float]:
    """Returns `timestamp` without its zone, and that zone's UTC offset in minutes.

    The offset is NaN if there is none, and infinite for an ambiguous abbreviation such as IST.
    """
    match = _TIMESTAMP_PATTERN.fullmatch(timestamp)
    if not match or not (match["name"] or match["sign"]):
        return timestamp, np.nan
    local_time = match["before"] + (match["after"] or "")
    if not match["sign"]:
        return local_time, 60 * _OFFSET_HOURS_BY_ABBREVIATION.get(match["name"], np.inf)
    minutes = 60 * int(match["hours"]) + int(match["minutes"] or 0)
    if minutes > 60 * _MAX_OFFSET_HOURS:
        return "", np.nan
    return local_time, minutes if match["sign"] == "+" else -minutes


def infer_time_zone(utc_times: pd.Series, minutes: pd.Series) -> datetime.tzinfo | None:
    """Returns a time zone with the offsets `minutes` at `utc_times`, or None."""
    if minutes.nunique() == 1:
        return datetime.timezone(datetime.timedelta(minutes=int(minutes.iloc[0])))
    offsets = pd.Series(minutes.to_numpy(), pd.DatetimeIndex(utc_times)).sort_index()
    changes = (offsets.diff() != 0) | (offsets.diff(-1) != 0)
    checks = [
        (instant.to_pydatetime(warn=False), datetime.timedelta(minutes=int(offset)))
        for instant, offset in offsets[changes].items()
    ]
    for name in (*_COMMON_ZONES, *sorted(zoneinfo.available_timezones())):
        zone = zoneinfo.ZoneInfo(name)
        if all(instant.astimezone(zone).utcoffset() == offset for instant, offset in checks):
            return zone
    return None


def localize_times(
    local_times: pd.Series, zone: object, is_dst: np.ndarray | bool = False
) -> pd.Series:
    """Returns `local_times` in `zone`. A repeated hour is the later one unless `is_dst`."""
    return local_times.dt.tz_localize(zone, ambiguous=is_dst, nonexistent="shift_forward")


def to_wall_clock(times: pd.Series) -> np.ndarray:
    """Returns `times` as naive local times in microsecond resolution."""
    return (times.dt.tz_localize(None) if times.dt.tz else times).to_numpy("datetime64[us]")


def to_microseconds(times: pd.Series) -> np.ndarray:
    """Returns `times` in epoch microseconds. Naive times are treated as UTC."""
    return pd.DatetimeIndex(times).as_unit("us").asi8
