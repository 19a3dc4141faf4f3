import numpy as np
import pandas as pd
import pytest

from spectf_jax.data.reading import read_panel
from spectf_jax.inference.totals import Sums
from spectf_jax.tables.options import ReadOptions

DATES = pd.date_range("2020-01-01", periods=24, freq="MS")
A, B, C, D = np.random.default_rng(0).uniform(50, 150, (4, len(DATES)))


def sum_last_values(values_by_id, grouping=()):
    """Returns the totals of each series' last value, and the ids that were excluded."""
    frame = pd.concat(
        pd.DataFrame({"date": DATES, "y": values}).assign(
            **dict(zip(("region", "product"), key.split("/"), strict=False))
        )
        for key, values in values_by_id.items()
    )
    panel = read_panel(frame, options=ReadOptions(id_col=tuple(frame.columns[2:])), horizon=1).panel
    values = panel.values[panel.last_rows, None]
    sums = Sums.from_windows(
        panel, panel.last_rows, values > 0, [grouping], over_horizon=False, by_cutoff=False
    )
    excluded = ["/".join(key) for key in panel.keys[sums.excluded].to_numpy()]
    return sums.sum_values(values)[:, 0], excluded


@pytest.mark.parametrize(
    ("label", "total"), [("EU27", A + B + C), ("All regions", (A + B + C).round(-1))]
)
def test_a_sum_is_detected_by_its_values_or_its_label(label, total):
    totals, excluded = sum_last_values({label: total, "a": A, "b": B, "c": C})
    assert totals == pytest.approx([(A + B + C)[-1]])
    assert excluded == [label]


@pytest.mark.parametrize(
    "values_by_id",
    [
        {"Total": A, "Shell": B, "Esso": C},
        {"a": A, "b": 2 * A, "c": 3 * A},
        {"a": A, "b": A},
        {"All Saints": A, "All Souls": 1.01 * A},
    ],
    ids=["brand_name", "multiples", "copies", "labelled_peers"],
)
def test_ordinary_series_are_all_added(values_by_id):
    totals, excluded = sum_last_values(values_by_id)
    assert totals == pytest.approx([sum(values_by_id.values())[-1]])
    assert not excluded


def test_margins_of_a_cross_table_count_once_at_each_level():
    cells = {"n/x": A, "n/y": B, "s/x": C, "s/y": D, "n/Total": A + B, "s/Total": C + D}
    cells |= {"Total/x": A + C, "Total/y": B + D, "Total/Total": A + B + C + D}
    assert sum_last_values(cells)[0] == pytest.approx([(A + B + C + D)[-1]])
    expected = sorted(x[-1] for x in (A + B, C + D, A + B + C + D))
    assert sorted(sum_last_values(cells, ("region",))[0]) == pytest.approx(expected)


def test_a_grand_total_with_no_subtotals_counts_once():
    cells = {"n/x": A, "n/y": B, "s/z": C, "World/World": A + B + C}
    assert sum_last_values(cells)[0] == pytest.approx([(A + B + C)[-1]])
    expected = sorted(x[-1] for x in (A + B, C, A + B + C))
    assert sorted(sum_last_values(cells, ("region",))[0]) == pytest.approx(expected)
