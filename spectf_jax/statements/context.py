"""What a reader needs to know about the series."""

import dataclasses
import datetime
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from spectf_jax.data.temporal.points import DAY, Duration, add_duration
from spectf_jax.errors import InputError
from spectf_jax.tables.time.frequency import Frequency


def convert_to_wall_time(time: Any, timezone: Any = None) -> datetime.datetime:
    """Returns `time` as a naive datetime in `timezone`, or by default in its own zone."""
    time = pd.Timestamp(time)
    if time.tz and timezone:
        time = time.tz_convert(timezone)
    return time.tz_localize(None).floor("s").to_pydatetime()


@dataclasses.dataclass(frozen=True, kw_only=True)
class StatementContext:
    """The series that statements are about. Dates are anything that `pandas.Timestamp` takes.

    Attributes:
        targets: The names of the target columns.
        frequency: The step between rows, as a `Frequency` or an alias such as `h`, `D` or `MS`.
        first_date: The date of the first row.
        last_date: The date of the last observed row.
        horizon_end: The date of the last forecast row.
        ids: The distinct values of each id column. With several targets, also give the id column
            that holds their names.
        covariates: The names of the covariates that are known in advance.
        covariate_levels: The values of each categorical covariate, or `(0, 1)` for a flag.
        as_of: What relative dates count from, in a statement with no `published` date. The default
            is `last_date`.
        timezone: The series' time zone, to which dates with a UTC offset are converted.
        accepts_new_covariates: Whether a statement may introduce a covariate.
    """

    targets: Sequence[str]
    frequency: Frequency | str
    first_date: Any
    last_date: Any
    horizon_end: Any
    ids: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    covariates: Sequence[str] = ()
    covariate_levels: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    as_of: Any = None
    timezone: Any = None
    accepts_new_covariates: bool = True

    def __post_init__(self) -> None:
        if self.step.unit == "step":
            raise InputError("Statements need a series with dates, and this one has step numbers.")
        for name in ("first_date", "last_date", "horizon_end"):
            object.__setattr__(self, name, convert_to_wall_time(getattr(self, name)))
        as_of = self.last_date if self.as_of is None else self.as_of
        object.__setattr__(self, "as_of", convert_to_wall_time(as_of, self.timezone))

    @functools.cached_property
    def step(self) -> Duration:
        """The time between rows."""
        frequency = self.frequency
        frequency = Frequency.parse(frequency) if isinstance(frequency, str) else frequency
        if frequency.unit == "half-month":
            return Duration(15 * frequency.count, "day")
        return Duration(frequency.count, frequency.unit)

    @property
    def is_intraday(self) -> bool:
        """Whether a day has several rows."""
        return self.step.unit == "second"

    @property
    def forecast_start(self) -> datetime.datetime:
        """The first instant that is certainly not observed."""
        return add_duration(self.last_date, self.step) if self.is_intraday else self.last_date + DAY

    @property
    def forecast_end(self) -> datetime.datetime:
        """The exclusive end of the last forecast row's period."""
        return add_duration(self.horizon_end, self.step)
