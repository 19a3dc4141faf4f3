"""Options for reading a series and its notes."""

import codecs
import dataclasses
import zoneinfo

import numpy as np

from spectf_jax.errors import InputError, format_option

CHOICES = {
    "duplicates": ("sum", "mean", "consecutive"),
    "date_order": ("day-first", "month-first", "year-first"),
    "missing": ("zero", "unknown"),
    "decimal": (".", ","),
    "dates_mark": ("start", "end"),
}
COLUMN_LISTS = ("id_col", "time_col", "target_cols", "known_cols", "past_cols")


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Options for reading the tables. Unset options are inferred from the data.

    Attributes:
        id_col: Columns that name the series of each row.
        time_col: Column of dates, or the columns that a date is spread over.
        target_cols: Columns to forecast.
        known_cols: Numbers or categories whose future values are known, such as price.
        past_cols: Numbers or categories that are known only for the past, such as visitors.
        text_col: Column that holds the notes.
        text_time_col: Column that says when each note was published.
        freq: Spacing of the rows, such as 100ms, 15min, h, D, B (business days), W, M, Q or Y.
        duplicates: What to do with several rows for one step.
        missing: Whether an absent row or a dash is a zero or an unknown value.
        date_order: How to read a date such as 01/02/2024.
        decimal: The decimal mark.
        timezone: Zone of the dates that state none, such as Europe/Paris.
        dates_mark: Whether a row's date is the start or the end of its period.
        text_delay: Postpones every note by a time such as 7D or 12h.
        holidays: Adds the public holidays of a country such as US, of a region such as ES-MD, or
            of each series' code in the column of this name.
        encoding: Encoding of the text files, such as cp1250.
        sheet: Name of the workbook's sheet that holds the series, or its number from 1.
    """

    id_col: tuple[str, ...] = ()
    time_col: tuple[str, ...] = ()
    target_cols: tuple[str, ...] = ()
    known_cols: tuple[str, ...] = ()
    past_cols: tuple[str, ...] = ()
    text_col: str | None = None
    text_time_col: str | None = None
    freq: str | None = None
    duplicates: str | None = None
    missing: str | None = None
    date_order: str | None = None
    decimal: str | None = None
    timezone: str | None = None
    dates_mark: str | None = None
    text_delay: str | None = None
    holidays: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None

    def __post_init__(self) -> None:
        for name in COLUMN_LISTS:
            value = getattr(self, name)
            value = () if value is None else value
            object.__setattr__(self, name, tuple(map(str, np.ravel(value))))
        for name, choices in CHOICES.items():
            if getattr(self, name) not in (None, *choices):
                raise InputError(f"{format_option(name)} must be one of {' | '.join(choices)}.")
        if self.timezone and self.timezone not in zoneinfo.available_timezones():
            raise InputError(f"{format_option('timezone')}: there is no zone {self.timezone!r}.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"{format_option('encoding')}: {error}.") from error
