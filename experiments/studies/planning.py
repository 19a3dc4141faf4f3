"""Coverage of the intervals of totals, and forecast errors on public holidays."""

from typing import NamedTuple

import holidays
import pandas as pd

from experiments.studies.options import StudyOptions
from spectf_jax import Forecaster


class _TotalsTask(NamedTuple):
    """A panel with two id columns, and the backtest of its totals.

    Attributes:
        horizon: Steps to forecast.
        window_count: Cutoffs of the backtest.
        step_size: Steps between them.
        id_columns: The two id columns.
        separator: Splits `unique_id` into them. With None, the first groups ten series each.
        future_covariates: Covariates that are known in advance.
    """

    horizon: int
    window_count: int
    step_size: int
    id_columns: tuple[str, str]
    separator: str | None
    future_covariates: tuple[str, ...] = ()


_TOTALS_TASKS = {
    "carparts_monthly": _TotalsTask(12, 4, 1, ("group", "part"), None),
    "aus_tourism_quarterly": _TotalsTask(8, 5, 2, ("region", "purpose"), "|"),
    "orange_juice_weekly": _TotalsTask(
        8, 5, 4, ("store", "brand"), "_", ("price", "deal", "feat", "rival_price")
    ),
}
_GROUP_SIZE = 10
# Each task's holidays and horizon.
_HOLIDAY_TASKS = {"madrid_transit_daily": ("ES-MD", 28), "bike_hourly": ("US", 14)}
_HOLIDAY_WEEKS = 39


def report_totals(study_options: StudyOptions) -> None:
    """Coverage and bias of totals on three real panels, pooled over cutoffs."""
    tables = {
        name: _backtest_totals(study_options, name)
        for name in study_options.datasets or _TOTALS_TASKS
    }
    study_options.write_table("totals", pd.concat(tables))


def _backtest_totals(study_options: StudyOptions, name: str) -> pd.DataFrame:
    """Returns a row for each kind of total, by step and over the horizon."""
    task = _TOTALS_TASKS[name]
    frame = pd.read_parquet(study_options.get_data_path("tasks") / f"{name}.parquet")
    ids, id_columns = frame.pop("unique_id"), list(task.id_columns)
    if task.separator:
        frame[id_columns] = ids.str.split(task.separator, expand=True)
        levels = [*id_columns, "all"]
    else:
        frame[id_columns[0]], frame[id_columns[1]] = ids.factorize()[0] // _GROUP_SIZE, ids
        levels = [id_columns[0], "all"]
    if study_options.development:
        test_step_count = task.horizon + (task.window_count - 1) * task.step_size
        frame = frame[frame["ds"].rank(method="dense", ascending=False) > test_step_count]
    model = Forecaster(
        task.horizon,
        precision=study_options.precision,
        id_col=id_columns,
        known_cols=task.future_covariates,
    )
    tables = {}
    for span, over_horizon in (("step", False), ("horizon", True)):
        result = model.backtest(
            frame,
            n_windows=task.window_count,
            step_size=task.step_size,
            level=[80, 95],
            totals=levels,
            over_horizon=over_horizon,
        )
        assert result.by_total is not None
        tables[span] = result.by_total.set_index("total")
        if not over_horizon:
            tables[span].loc["+".join(id_columns)] = result.scores.iloc[0]
    return pd.concat(tables)[["coverage-80", "coverage-95", "WAPE", "bias"]]


def report_holidays(study_options: StudyOptions) -> None:
    """MAE on public holidays and on other days over nine months, with and without `holidays`."""
    rows = {}
    for name in study_options.datasets or _HOLIDAY_TASKS:
        (code, horizon), frame = (
            _HOLIDAY_TASKS[name],
            pd.read_parquet(study_options.get_data_path("tasks") / f"{name}.parquet"),
        )
        days = frame.groupby(["unique_id", frame["ds"].dt.normalize()])["y"].sum(min_count=1)
        country, _, region = code.partition("-")
        calendar = holidays.country_holidays(country, subdiv=region or None)
        errors = {}
        for variant, option in (("without", None), ("with", code)):
            model = Forecaster(horizon, precision=study_options.precision, holidays=option)
            forecasts = model.cross_validation(
                days.reset_index(), n_windows=_HOLIDAY_WEEKS - horizon // 7 + 1, step_size=7
            )
            day_types = ["holidays" if day in calendar else "other days" for day in forecasts["ds"]]
            errors[variant] = (forecasts["SpecTF"] - forecasts["y"]).abs().groupby(day_types).mean()
        rows[name] = pd.DataFrame(errors).assign(ratio=lambda x: x["with"] / x["without"])
    study_options.write_table("holidays", pd.concat(rows))
