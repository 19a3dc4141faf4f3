"""The spacing of a series' rows, and date arithmetic in that spacing."""

import dataclasses
import functools
import re

import numpy as np
import pandas as pd

from spectf_jax.errors import InputError, format_option
from spectf_jax.tables.time.clock_drift import MICROSECONDS_PER_SECOND
from spectf_jax.tables.time.dates import MICROSECOND
from spectf_jax.tables.time.open_days import CYCLE_DAYS, FEBRUARY_28, compute_day_of_year
from spectf_jax.tables.time.zones import localize_times, to_microseconds, to_wall_clock

HOUR = 3600
DAY = 86_400
MONDAY_TO_FRIDAY = "1111100"
_DAYS_PER_YEAR = 365.25
_FIRST_MONDAY = {"second": 4 * DAY, "day": 4}  # Units from 1 January 1970.
_ALIASES = {
    "us": ("microsecond", 1),
    "ms": ("microsecond", 1000),
    "s": ("second", 1),
    "min": ("second", 60),
    "h": ("second", HOUR),
    "d": ("day", 1),
    "b": ("day", 1),
    "w": ("day", 7),
    "sm": ("half-month", 1),
    "m": ("month", 1),
    "q": ("month", 3),
    "y": ("month", 12),
}


@dataclasses.dataclass(frozen=True)
class Frequency:
    """A step of `count` units on the local calendar. The anchor comes from the dates themselves.

    Attributes:
        unit: `microsecond`, `second`, `day`, `half-month`, `month`, or `step` for rows that are
            only numbered.
        count: Units in one step.
        open_slots: A 1 for each step that has a row and a 0 for each that is closed, over a week
            from Monday or for months over a year. Empty if none is closed.
        month_days: The two days of the month that half-months fall on. 31 is the last.
        wall_clock: Whether seconds follow the local clock when it changes, or elapsed time.
        open_days: A 1 for each of a year's 365 days on which steps are open, and a 0 for each in a
            closed season. A week counts by its Monday. Empty if no season is closed.
    """

    unit: str
    count: int
    open_slots: str = ""
    month_days: tuple[int, int] = (1, 15)
    wall_clock: bool = True
    open_days: str = ""

    @classmethod
    def from_microseconds(cls, count: int) -> "Frequency":
        """Returns a step of `count` microseconds, in seconds if that is a whole number."""
        seconds, remainder = divmod(count, MICROSECONDS_PER_SECOND)
        return cls("microsecond", count, wall_clock=False) if remainder else cls("second", seconds)

    @classmethod
    def parse(cls, text: str) -> "Frequency":
        """Returns the frequency of the pandas-style alias `text`, such as `15min`, `B` or `QS`."""
        if match := re.fullmatch(r"([1-9]\d*)?(ms|us)", text):  # `MS` is a month.
            return cls.from_microseconds(int(match[1] or 1) * _ALIASES[match[2]][1])
        match = re.fullmatch(r"([1-9]\d*)?(?:(min|[shdbw])|(sm|[mqy])[se]?)(-\w{3})?", text.lower())
        if not match:
            raise InputError(
                f"{format_option('freq')}: {text!r} is not like 100ms, 30s, 15min, h, D, B, W, SM, "
                "M, Q or Y."
            )
        unit, count = _ALIASES[match[2] or match[3]]
        return cls(unit, count * int(match[1] or 1), MONDAY_TO_FRIDAY * (match[2] == "b"))

    def __str__(self) -> str:
        larger_units = {
            "microsecond": {"millisecond": 1000},
            "second": {"hour": HOUR, "minute": 60},
            "day": {"week": 7},
            "month": {"year": 12},
        }
        names = {**larger_units.get(self.unit, {}), self.unit: 1}
        name = next(name for name, size in names.items() if self.count % size == 0)
        count = self.count // names[name]
        step = str(count) if name == "step" else f"{count} {name}{'s' * (count > 1)}"
        if self.open_slots:
            slots = f"{self.unit}s" if self.unit != "second" else "steps"
            cycle = "year" if self.unit == "month" else "week"
            step += f", {len(self._open_indices)} {slots} a {cycle}"
        if self.open_days:
            step += f", in a season of {self.open_days.count('1')} days a year"
        return step

    @property
    def has_closures(self) -> bool:
        """Whether any slot or season is closed."""
        return bool(self.open_slots or self.open_days)

    @property
    def is_subdaily(self) -> bool:
        """Whether rows are instants, rather than days or longer periods."""
        return self.unit in ("microsecond", "second", "step")

    @property
    def unit_duration(self) -> np.timedelta64:
        """The duration of one unit of a subdaily frequency."""
        return np.timedelta64(1 if self.unit == "microsecond" else MICROSECONDS_PER_SECOND, "us")

    @property
    def max_step_duration(self) -> pd.Timedelta:
        """An upper bound on the time between two neighbouring rows."""
        if self.unit == "microsecond":
            return pd.Timedelta(microseconds=self.count)
        seconds = {"day": DAY, "half-month": 17 * DAY, "month": 31 * DAY}.get(self.unit, 1)
        closed_slots, closed_days = (
            max(map(len, (mask * 2).split("1"))) for mask in (self.open_slots, self.open_days)
        )
        open_duration = pd.Timedelta(seconds=self.count * seconds * (1 + closed_slots))
        # A closed season may have a leap day, and closed slots on both sides.
        return (
            2 * open_duration + pd.Timedelta(days=closed_days + 1) if closed_days else open_duration
        )

    @property
    def seasons(self) -> tuple[float, ...]:
        """Open steps in a day, a week and a year, for those that span at least two steps."""
        sizes: tuple[float, ...] = ()
        if self.unit in _FIRST_MONDAY:
            day = DAY if self.unit == "second" else 1
            week = len(self._open_indices) or 7 * day / self.count
            year = _DAYS_PER_YEAR
            if self.open_days:
                year = self.open_days.count("1") + int(self.open_days[FEBRUARY_28]) / 4
            # A closed season is not a whole number of weeks, so it shifts the weekdays' phase.
            sizes = (day / self.count, 0 if self.open_days else week, year * week / 7)
            if self.open_slots:
                # A day is a season only if all the open days are equally long.
                lengths = set(np.bincount(self._open_indices * self.count // day).tolist()) - {0}
                sizes = (lengths.pop() if len(lengths) == 1 else 0, *sizes[1:])
        elif not self.is_subdaily:
            sizes = (len(self._open_indices) or (12 if self.unit == "month" else 24) / self.count,)
        return tuple(dict.fromkeys(float(size) for size in sizes if size >= 2))

    def count_units(self, times: pd.Series) -> np.ndarray:
        """Returns `times` in units from the first Monday or January of 1970, closed included."""
        if self.unit == "microsecond":
            return to_microseconds(times)
        local_times = to_wall_clock(times)
        if self.is_subdaily:
            timestamps = local_times.view(np.int64) if self.wall_clock else to_microseconds(times)
            return (timestamps + 500_000) // 1_000_000 - _FIRST_MONDAY.get(self.unit, 0)
        days = local_times.astype("datetime64[D]")
        if self.unit == "day":
            return days.view(np.int64) - _FIRST_MONDAY["day"]
        months = days.astype("datetime64[M]")
        if self.unit == "month":
            return months.view(np.int64)
        is_second_half = (days - months).view(np.int64) + 1 > sum(self.month_days) / 2
        return 2 * months.view(np.int64) + is_second_half

    def count_slots(self, units: np.ndarray) -> np.ndarray:
        """Returns `units` in steps, closed included. Up to a quarter step early rounds up."""
        return (units + self.count // 4) // self.count

    def is_open(self, times: pd.Series) -> np.ndarray:
        """Returns which of `times` are outside the closed slots."""
        if not self.has_closures:
            return np.ones(len(times), bool)
        slots = self.count_slots(self.count_units(times))
        return self._count_open_slots(slots + 1) > self._count_open_slots(slots)

    def remove_closures(self) -> "Frequency":
        """Returns the frequency with every slot and season open."""
        return dataclasses.replace(self, open_slots="", open_days="")

    def compute_slot_days(self, slots: np.ndarray) -> np.ndarray:
        """Returns the day on which each of `slots` starts, for the units `second` and `day`."""
        days = slots * self.count // (DAY if self.unit == "second" else 1)
        return (days + _FIRST_MONDAY["day"]).astype("datetime64[D]")

    def count_open_units(self, times: pd.Series) -> np.ndarray:
        """Returns `times` as a count of open units."""
        units = self.count_units(times)
        if not self.has_closures:
            return units
        slots = self.count_slots(units)
        return units + (self._count_open_slots(slots) - slots) * self.count

    def shift(
        self, times: pd.Series, units: np.ndarray, *, reference_times: pd.Series
    ) -> pd.Series:
        """Returns `times` shifted by open `units`, on the day of month of `reference_times`.

        A local time that daylight saving skips gives NaT.
        """
        if self.has_closures:
            ordinals = self.count_open_units(times) + units
            open_slots = self.count_slots(ordinals)
            slots = self._find_slots(open_slots)
            units = ordinals + (slots - open_slots) * self.count - self.count_units(times)
        if self.is_subdaily and not self.wall_clock:
            return times + units * self.unit_duration
        local_times = to_wall_clock(times)
        days = local_times.astype("datetime64[D]")
        if self.is_subdaily:
            shifted = pd.Series(local_times + units.astype("timedelta64[s]"), times.index)
            nonexistent_policy = "NaT" if self.count <= HOUR else "shift_forward"
            return shifted.dt.tz_localize(
                times.dt.tz, ambiguous=True, nonexistent=nonexistent_policy
            )
        if self.unit == "day":
            new_days = days + units.astype("timedelta64[D]")
        elif self.unit == "month":
            new_days = _apply_month_anchor(
                (self.count_units(times) + units).astype("datetime64[M]"), reference_times
            )
        else:
            months, halves = np.divmod(self.count_units(times) + units, 2)
            new_days = _get_day_of_month(
                months.astype("datetime64[M]"), np.take(self.month_days, halves)
            )
        return localize_times(pd.Series(new_days + (local_times - days), times.index), times.dt.tz)

    def is_period_start(self, times: pd.Series, dates_mark: str | None) -> bool:
        """Returns whether `times` start their periods: by `dates_mark`, or as month starts.

        Other dates are treated as period ends, which cannot leak future data.
        """
        if dates_mark:
            return dates_mark == "start"
        return self.unit == "month" and bool((times.dt.day == 1).all())

    def compute_period_bounds(
        self, times: pd.Series, *, is_period_start: bool
    ) -> tuple[pd.Series, pd.Series]:
        """Returns the first and last instant of the period that each of `times` labels."""
        if self.is_subdaily:
            duration = pd.Timedelta(self.count * self.unit_duration) - MICROSECOND
            return (times, times + duration) if is_period_start else (times - duration, times)
        days, one_day = (
            pd.Series(to_wall_clock(times), times.index).dt.normalize(),
            np.timedelta64(1, "D"),
        )
        if self.unit == "half-month":
            adjacent_days = self.shift(
                days, np.full(len(days), 1 if is_period_start else -1), reference_times=days
            )
            first, stop = (
                (days, adjacent_days)
                if is_period_start
                else (adjacent_days + one_day, days + one_day)
            )
        else:
            length = pd.DateOffset(**{f"{self.unit}s": self.count})
            first, stop = (
                (days, days + length)
                if is_period_start
                else (days + one_day - length, days + one_day)
            )
        return localize_times(first, times.dt.tz, is_dst=True), localize_times(
            stop - MICROSECOND, times.dt.tz
        )

    def _count_regular_slots(self, slots: np.ndarray) -> np.ndarray:
        """Returns the number of slots before each of `slots` that `open_slots` leaves open."""
        if not self.open_slots:
            return slots
        cycles, slot_indices = np.divmod(slots, len(self.open_slots))
        return cycles * len(self._open_indices) + np.searchsorted(self._open_indices, slot_indices)

    def _count_open_slots(self, slots: np.ndarray) -> np.ndarray:
        """Returns the number of open slots before each of `slots`."""
        ordinals = self._count_regular_slots(slots)
        if not self.open_days:
            return ordinals
        return _convert_ordinals(ordinals, *_build_daily_ordinals(self))

    def _find_slots(self, ordinals: np.ndarray) -> np.ndarray:
        """Inverts `_count_open_slots`."""
        if self.open_days:
            ordinals = _convert_ordinals(ordinals, *_build_daily_ordinals(self)[::-1])
        if not self.open_slots:
            return ordinals
        cycles, slot_indices = np.divmod(ordinals, len(self._open_indices))
        return cycles * len(self.open_slots) + self._open_indices[slot_indices]

    @functools.cached_property
    def _open_indices(self) -> np.ndarray:
        return np.flatnonzero(parse_mask(self.open_slots))


def parse_mask(text: str) -> np.ndarray:
    """Returns the ones and zeros of `text` as booleans."""
    return np.frombuffer(text.encode(), np.uint8) == ord("1")


def format_mask(mask: np.ndarray) -> str:
    """Returns `mask` as ones and zeros, or an empty string if it is all true."""
    return "" if mask.all() else "".join(map(str, mask.astype(int)))


@functools.lru_cache(maxsize=4)
def _build_daily_ordinals(frequency: Frequency) -> tuple[np.ndarray, np.ndarray]:
    """Returns the open slots before each day of 400 years, without and with `open_days`."""
    days = np.arange(CYCLE_DAYS + 1)
    units = days * (DAY if frequency.unit == "second" else 1)
    ordinals = frequency._count_regular_slots(-(-units // frequency.count))
    dates = (days[:-1] + _FIRST_MONDAY["day"]).astype("datetime64[D]")
    is_open = parse_mask(frequency.open_days)[compute_day_of_year(dates)]
    return ordinals, np.append(0, np.cumsum(np.diff(ordinals) * is_open))


def _convert_ordinals(ordinals: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Returns `ordinals`, which count like the periodic daily totals `source`, like `target`."""
    cycles, ordinals = np.divmod(ordinals, source[-1])
    days = np.searchsorted(source, ordinals, side="right") - 1
    offsets = np.minimum(ordinals - source[days], target[days + 1] - target[days])
    return cycles * target[-1] + target[days] + offsets


def _get_day_of_month(months: np.ndarray, day: np.ndarray | int) -> np.ndarray:
    last = (months + np.timedelta64(1, "M")).astype("datetime64[D]") - np.timedelta64(1, "D")
    return np.minimum(months.astype("datetime64[D]") + np.timedelta64(1, "D") * (day - 1), last)


def _apply_month_anchor(months: np.ndarray, reference_times: pd.Series) -> np.ndarray:
    reference_times = reference_times.drop_duplicates()
    days, modal_day = (
        to_wall_clock(reference_times).astype("datetime64[D]"),
        int(reference_times.dt.day.mode().iloc[-1]),
    )
    rules = [
        lambda months: _get_day_of_month(months, 31),
        lambda months: _get_day_of_month(months, modal_day),
        lambda months: np.busday_offset(_get_day_of_month(months, 31), 0, "backward"),
        lambda months: np.busday_offset(_get_day_of_month(months, 1), 0, "forward"),
    ]
    return max(rules, key=lambda rule: (rule(days.astype("datetime64[M]")) == days).sum())(months)
