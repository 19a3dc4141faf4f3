"""Synthetic tables for the saved models here, and the script that writes the current format.

A change to fitting needs no new fixtures: a saved model must reproduce its recorded forecast.
Only while a format is unreleased, rewrite it with `python -m tests.forecaster.saved.make`.
The models of format 1 were fitted on these tables by release 0.1.0, the `corrected` ones with its
gates off. The `advisories` ones are allowed only the `outlook` effect. Between them, the models
of format 3 have every effect, the fusion, and a tiny backbone with random weights.
"""

import json
import shutil
import tempfile
from pathlib import Path

import holidays
import numpy as np
import pandas as pd

from experiments import synthetic
from experiments.benchmarks.tiny_encoder import write_tiny_gpt2
from spectf_jax import Forecaster
from spectf_jax.inference.checkpoint import FORMAT_VERSION, compute_checksum

DIRECTORY = Path(__file__).parent
STEPS, HORIZON = 500, 8


def get_options(case):
    """Returns the reading options of a case."""
    if "panel" in case:
        return {"known_cols": ["price", "display"], "holidays": "US"}
    return {"known_cols": ["promo"] * ("promo" in case)}


def build_panel_tables(is_fit):
    """Returns 34 daily series that respond to covariates, a date, holidays and events by degrees.

    The tables of the fit end 60 days earlier, so that the later events are new.
    """
    rng, days = np.random.default_rng(0), pd.date_range("2021-09-01", "2023-11-26")
    has_fair, has_race = rng.random((2, len(days))) < [[0.08], [0.25]]
    has_race &= days > days[-60]
    has_fair[-4] = has_race[-2] = True
    is_holiday = days.isin(pd.to_datetime(list(holidays.US(years=range(2021, 2024)))))
    shared = 1 - 0.5 * is_holiday + 0.8 * (days.day == 22) + 0.6 * has_race
    frames = []
    for store in range(34):
        price = 5 + rng.normal(0, 0.4, len(days))
        display = rng.random(len(days)) < 0.1
        effect = (
            rng.uniform(0.1, 0.9) * has_fair + 0.3 * display - rng.uniform(0, 0.4) * (price - 5)
        )
        sales = 1000 * shared * np.exp(effect) + rng.normal(0, 20, len(days))
        columns = {"sales": sales, "price": price, "display": display * 1}
        frames.append(pd.DataFrame({"store": store, "date": days, **columns}))
    series = pd.concat(frames)
    end = days[-HORIZON - 60 * is_fit]
    series = series[series["date"] < end + pd.Timedelta(days=HORIZON)]
    series = series.assign(sales=series["sales"].mask(series["date"] >= end))
    events = pd.concat(
        pd.DataFrame({"date": days[mask], "text": text})
        for text, mask in (("Trade fair downtown", has_fair), ("Bicycle race", has_race))
    )
    return {"series": series if is_fit else series[series["store"] < 3], "events": events}


def build_mention_tables():
    """Returns a daily series that rises on the dates that its notes announce."""
    rng, days = np.random.default_rng(0), pd.date_range("2022-01-03", periods=STEPS + HORIZON)
    dates = days[(rng.random(len(days)) < 0.12) | (days == days[-5])][2:]
    published = dates - pd.to_timedelta(rng.integers(8, 40, len(dates)), "D")
    texts = [f"A parade is planned on {date.day} {date:%B %Y}." for date in dates]
    sales = 1000 + 400 * days.isin(dates) + rng.normal(0, 20, len(days))
    series = pd.DataFrame({"date": days, "sales": sales})[:STEPS]
    return {"series": series, "text": pd.DataFrame({"date": published, "text": texts})}


def build_tables(case, is_fit=False):
    """Returns the arguments of `fit` and `predict` for `case`, which lists its features."""
    if "panel" in case:
        return build_panel_tables(is_fit)
    if "mentions" in case:
        return build_mention_tables()
    rng = np.random.default_rng(0)
    family = synthetic.Family(STEPS + HORIZON, effect=0 if "idle" in case else 4)
    series, notes = synthetic.generate(family, 0)
    tables = {"text": notes[notes["date"] <= series["date"][STEPS - 1]]} if "notes" in case else {}
    if "advisories" in case:
        series, tables["text"] = synthetic.add_advisories(series[:STEPS], 0)
    if "events" in case:
        series, tables["events"] = synthetic.with_events(series, 0)
    if "promo" in case:
        promo = (rng.random(len(series)) < 0.15) | (series.index == STEPS + 2)
        series["sales"] += 200 * promo
        series["promo"] = np.where(promo, "tv", "plain") if "categories" in case else promo * 2.5
    is_missing = series.index >= STEPS
    if "gaps" in case:
        is_missing |= series.index.isin([*range(200, 230), *range(3, STEPS, 11), STEPS - 2])
    return tables | {"series": series.assign(sales=series["sales"].mask(is_missing))}


def predict_case(model, case):
    """Returns the mean and the bounds of two intervals."""
    return model.predict(**build_tables(case), level=[80, 95]).filter(like="SpecTF")


def write_fixture(model, name, case):
    """Saves a fitted model and its forecast, with the encoder's path replaced by a placeholder."""
    shutil.rmtree(DIRECTORY / name, ignore_errors=True)
    model.save(DIRECTORY / name)
    (DIRECTORY / name / ".lock").unlink(missing_ok=True)
    manifest = json.loads((DIRECTORY / name / "model.json").read_text())
    if encoder := manifest["about"]["schema"]["encoder"]:
        encoder.update(name="tiny-synthetic", revision=None)
    for fields in (manifest["config"], manifest["about"]["arguments"]):
        if fields.get("backbone", "none") != "none":
            fields["backbone"] = "tiny-synthetic"
    if "checksum" in manifest:
        manifest["checksum"] = compute_checksum(manifest)
    (DIRECTORY / name / "model.json").write_text(json.dumps(manifest))
    predict_case(model, case).to_csv(DIRECTORY / f"{name}.csv", index=False, float_format="%.3f")


def read_expected_forecast(name):
    return pd.read_csv(DIRECTORY / f"{name}.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        encoder = write_tiny_gpt2(Path(temporary_directory))
        for case in ("notes_events_promo_categories_gaps", "idle_advisories"):
            effects = ["outlook"] if "advisories" in case else None
            options = get_options(case) | {"backbone": "none", "effects": effects}
            model = Forecaster(HORIZON, **options, encoder=encoder)
            write_fixture(model.fit(**build_tables(case)), f"version_{FORMAT_VERSION}_{case}", case)
            print(model.remarks[-1])
