"""Final zeros that may be placeholders."""

import numpy as np
import pandas as pd
import pytest

from spectf_jax import ReadOptions
from spectf_jax.data.reading import read_panel
from spectf_jax.errors import DataWarning

MONTHS = pd.date_range("2022-01-01", periods=24, freq="MS")


def list_warnings(values_by_store, **arguments):
    frame = pd.concat(
        pd.DataFrame({"store": store, "date": MONTHS[: len(values)], "y": values})
        for store, values in values_by_store.items()
    )
    messages = read_panel(frame, horizon=2, **arguments).messages
    return [message for message in messages if isinstance(message, DataWarning)]


def test_warning_names_only_the_series_with_unusual_zeros():
    (warning,) = list_warnings(
        {"a": [0] * 24, "b": [80] * 20 + [0, np.nan, 0, 0], "c": [3, 0, 0] * 8, "d": [9] * 24}
    )
    assert warning.startswith("1 series ends in zeros")
    assert "'b' has 3 zeros from 2023-09-01" in warning


@pytest.mark.parametrize("cells", [{"exclude": True}, {"set_to": 0}])
def test_adjusted_zeros_get_no_warning(cells):
    adjustments = pd.DataFrame([{"date": "2023-09-01", "end_date": "2023-12-31", **cells}])
    assert not list_warnings({"b": [80] * 20 + [0] * 4}, adjustments=adjustments)


def test_zeros_for_absent_rows_get_no_warning():
    values_by_store = {"a": [80] * 24, "b": [80] * 20}
    assert not list_warnings(values_by_store, options=ReadOptions(missing="zero"))
