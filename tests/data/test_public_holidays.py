"""Holiday codes, and the messages on days that a calendar lacks."""

import holidays
import pandas as pd
import pytest

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.reading import read_panel
from spectf_jax.errors import DataWarning


def read_year(code, year=2024):
    series = pd.DataFrame({"date": pd.date_range(f"{year}-01-01", f"{year}-12-31"), "y": 1.5})
    panel, _, messages = read_panel(series, options=ReadOptions(holidays=code))
    days = set(panel.times[panel.events.rows].dt.date) if panel.events else set()
    return days, messages, [message for message in messages if isinstance(message, DataWarning)]


@pytest.mark.parametrize(
    ("code", "country", "subdivision"),
    [
        ("DE-Augsburg", "DE", "Augsburg"),
        ("gb-northern_ireland", "GB", "NIR"),
        ("ch-zh", "CH", "ZH"),
    ],
)
def test_subdivisions_match_by_name_in_any_case(code, country, subdivision):
    days, _, warnings = read_year(code)
    assert days == set(holidays.country_holidays(country, subdiv=subdivision, years=2024))
    assert not warnings


@pytest.mark.parametrize(("code", "example"), [("GB", "GB-SCT"), ("CH", "CH-ZH"), ("CA", "CA-ON")])
def test_country_without_its_common_regional_days_gets_a_warning(code, example):
    assert example in read_year(code)[2][0]


def test_other_countries_name_their_subdivisions_without_a_warning():
    _, messages, warnings = read_year("US")
    assert "US-TX" in messages[-1]
    assert not warnings


def test_unknown_subdivision_is_refused_with_the_valid_ones():
    with pytest.raises(InputError, match="GB-ENG"):
        read_year("GB-London")


@pytest.mark.parametrize(
    ("code", "year", "expected"),
    [("LK", 2090, "(2090)"), ("DE-BY", 1985, "(1985)"), ("IN-DL", 2090, "incomplete")],
)
def test_years_outside_a_calendar_get_a_warning(code, year, expected):
    assert expected in read_year(code, year)[2][0]
