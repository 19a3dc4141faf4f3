"""Scores a reader on the model-labelled sentences in `data/`.

`python -m tests.statements.corpus FILE...` prints each file's rates and errors. A line is
`text :: change; change`, under a `[context]` header. A change is `ids@first/last amount`, with an
optional `p0.6`. No ids means all series, no dates all times, and an empty `last` onwards.
"""

import collections
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from spectf_jax.statements import StatementContext, parse_statements

DATA_DIRECTORY = Path(__file__).parent / "data"


def build_context(target, frequency, last_date, horizon, covariates=(), **ids):
    history = pd.date_range(end=last_date, periods=400, freq=frequency)
    return StatementContext(
        targets=[target],
        frequency=frequency,
        first_date=history[0],
        last_date=last_date,
        horizon_end=pd.date_range(last_date, periods=horizon + 1, freq=frequency)[-1],
        ids=ids,
        covariates=covariates,
    )


CONTEXTS = {
    "shops": build_context(
        "sales", "D", "2025-02-28", 31, ["price"], store=["Harbour", "Station", "Old Town"]
    ),
    "plants": build_context("output", "D", "2025-06-11", 30, line=["Line 1", "Line 2", "Line 3"]),
    "calls": build_context("calls", "D", "2025-10-09", 21, queue=["Billing", "Support"]),
    "energy": build_context("load", "h", "2025-01-14 23:00", 72, ["temperature"]),
    "web": build_context("sessions", "D", "2025-09-02", 28),
    "hospital": build_context(
        "admissions", "W-MON", "2025-11-03", 12, hospital=["St Mary", "Northgate"]
    ),
    "monthly": build_context("revenue", "MS", "2025-05-01", 12),
    "parcels": build_context("parcels", "D", "2025-04-08", 35, depot=["Leeds", "Bristol", "Derby"]),
    "hotels": build_context(
        "rooms_sold", "D", "2025-07-15", 45, hotel=["Seaview", "Grand Central"]
    ),
}


def read_cases(path):
    for line in path.read_text("utf-8").splitlines():
        if line.startswith("["):
            context = CONTEXTS[line.strip("[]")]
        else:
            text, _, label = line.rpartition(" ::")
            rows = [
                row
                for change in label.split(";")
                if change.strip()
                for row in parse_change(change, context)
            ]
            yield text.replace("\\n", "\n"), context, rows


def parse_change(change, context):
    ids, dates, amount, probability = re.fullmatch(
        r" ?(.*)@(\S*) (\S+)(?: p(\S+))?", change
    ).groups()
    row = {"probability": float(probability or 1)}
    if dates:
        stamps = [
            re.sub(r"T(\d\d)$", r" \1:00", x if x[:3] == "202" else f"2025-{x}") if x else "onwards"
            for x in dates.split("/")
        ]
        row |= {"date": stamps[0], "end_date": stamps[-1]}
    if amount == "exclude":
        row["exclude"] = 1
    else:
        name, operator, number, percent = re.fullmatch(
            r"([a-z]*)([<>]?=|)([-+\d.]+)(%?)", amount
        ).groups()
        column = {"=": "value" if name else "set_to", "<=": "at_most", ">=": "at_least"}.get(
            operator
        )
        row |= {
            column or ("percent" if percent else "add"): float(number),
            "covariate": name or None,
        }
    return [{**row, **dict.fromkeys(context.ids, value or None)} for value in ids.split(",")]


def expand_rows(rows, context):
    """Returns the changes to each series in each hour, so that equivalent tables are equal."""
    hours = pd.date_range(
        context.last_date - pd.Timedelta(days=450), context.forecast_end, freq="h", inclusive="left"
    )
    changes = collections.defaultdict(lambda: np.zeros(len(hours), int))
    for row in rows:
        row = {name: value for name, value in row.items() if pd.notna(value)}
        end = row.get("end_date", row.get("date", "onwards"))
        mask = hours >= row.get("date", context.forecast_start)
        if end != "onwards":
            mask &= hours < pd.Timestamp(end) + pd.Timedelta(days=int(":" not in end))
        series = [[row[name]] if name in row else ids for name, ids in context.ids.items()] or [
            [None]
        ]
        for column in row.keys() & {
            "percent",
            "add",
            "set_to",
            "at_most",
            "at_least",
            "exclude",
            "value",
        }:
            for name in series[0] if mask.any() else ():
                key = (
                    name,
                    row.get("covariate"),
                    column,
                    round(float(row[column]), 1),
                    row.get("probability", 1),
                )
                changes[key] += mask
    return {
        key: (counts if key[2] in ("percent", "add") else counts > 0).tobytes()
        for key, counts in changes.items()
    }


def score_case(text, context, expected_rows):
    """Returns `right`, `missed` (no change, or only some right ones) or `wrong`, and the result."""
    parsed = parse_statements([text], context)
    rows = [*parsed.adjustments.to_dict("records"), *parsed.covariates.to_dict("records")]
    actual, expected = expand_rows(rows, context), expand_rows(expected_rows, context)
    if actual == expected:
        return "right", parsed
    return "missed" if actual.items() <= expected.items() else "wrong", parsed


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        counts = collections.Counter()
        for case in read_cases(path):
            outcome, parsed = score_case(*case)
            counts[outcome] += 1
            if outcome != "right":
                print(outcome, repr(case[0]), [x[1] for x in (*parsed.applied, *parsed.unused)])
        print(path.name, dict(counts))
