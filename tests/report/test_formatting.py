import pandas as pd
import pytest

from spectf_jax.data.reading import read_panel
from spectf_jax.report import formatting
from spectf_jax.report.messages import strip_directories
from spectf_jax.tables.table import Table
from spectf_jax.tables.time.frequency import Frequency


@pytest.mark.parametrize(
    ("alias", "step_count", "expected"),
    [
        ("W", 8, "the next 8 weeks"),
        ("D", 1, "the next day"),
        ("B", 10, "the next 10 working days"),
        ("15min", 4, "the next 60 minutes"),
        ("Q", 2, "the next 6 months"),
        ("h", 48, "the next 48 hours"),
    ],
)
def test_the_horizon_is_formatted_in_units_of_time(alias, step_count, expected):
    assert formatting.format_horizon(Frequency.parse(alias), step_count) == expected


@pytest.mark.parametrize(
    ("frequency", "date", "end_date", "expected"),
    [
        ("MS", "2024-02-10", "2024-03-03", "10 Feb 2024 to 3 Mar 2024"),
        ("D", "2024-01-03", None, "3 Jan 2024"),
        ("D", "2024-01-03", "onwards", "from 3 Jan 2024"),
        ("D", None, "2024-01-30", "until 30 Jan 2024"),
        ("h", "2024-01-01 09:30", "2024-01-01 11:00", "1 Jan 2024 09:30 to 1 Jan 2024 11:00"),
        ("h", "2024-01-01", None, "1 Jan 2024"),
    ],
)
def test_an_adjustment_keeps_its_dates_as_entered(frequency, date, end_date, expected):
    times = pd.date_range("2024-01-01", periods=20, freq=frequency, tz="Asia/Tokyo")
    adjustments = pd.DataFrame({"date": [date], "end_date": [end_date], "percent": [10]})
    series = pd.DataFrame({"date": times, "y": 1.0})
    panel = read_panel(series, adjustments=adjustments, horizon=2).panel
    rule = panel.adjustments.rules.iloc[0]
    assert formatting.format_interval(panel, rule["first"], rule["last"]) == expected


def test_messages_name_files_without_their_directories(tmp_path):
    workbook = Table(pd.DataFrame(), "../private/plan.xlsx (sheet 'Sales')")
    messages = [f"../private/plan.xlsx has 2 sheets, unlike {tmp_path / 'a.csv'}. 'A / B' ends."]
    assert strip_directories(messages, [workbook, tmp_path / "a.csv", None]) == [
        "plan.xlsx has 2 sheets, unlike a.csv. 'A / B' ends."
    ]
