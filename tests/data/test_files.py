"""Each file variant gives the same panel as the clean frame, or an error."""

import csv

import numpy as np
import pandas as pd
import pytest

from spectf_jax import InputError, ReadOptions
from spectf_jax.data.future import merge_future_covariates
from spectf_jax.data.reading import read_panel
from spectf_jax.tables import table as tables
from spectf_jax.tables.formats import readers

DATES = pd.date_range("2023-01-02", periods=30, freq="W-MON")
SERIES = pd.DataFrame(
    {
        "store": np.repeat(["007", "NA"], 30),
        "date": [*DATES] * 2,
        "sales": 990.25 + 7 * np.arange(60),
    }
)
TEXTS = ['The café said "we close early", then left.', "Two lines;\nthe second | has a € sign."]
NOTES = pd.DataFrame({"store": ["007", "NA", None] * 4, "date": DATES[2:26:2], "text": TEXTS * 6})


def format_csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def format_sales(frame, formatter):
    return frame.assign(sales=frame["sales"].map(formatter)) if "sales" in frame else frame


CSV_VARIANTS = {
    "semicolons": lambda f: format_csv(f, sep=";", decimal=",").encode(),
    "tabs": lambda f: format_csv(f, sep="\t").encode(),
    "pipes": lambda f: format_csv(f, sep="|").encode(),
    "quoted": lambda f: format_csv(f, quoting=csv.QUOTE_ALL).encode(),
    "bom": lambda f: format_csv(f).encode("utf-8-sig"),
    "utf-16": lambda f: format_csv(f, sep="\t").encode("utf-16"),
    "cp1252": lambda f: format_csv(f).encode("cp1252"),
    "crlf": lambda f: format_csv(f).replace("\n", "\r\n").encode(),
    "title": lambda f: ("Weekly figures, 2023\n\n" + format_csv(f) + ",,\n\n").encode(),
    "headers": lambda f: format_csv(f.rename(columns=lambda name: f" {name.upper()} ")).encode(),
    "index": lambda f: f.to_csv().encode(),
    "reversed": lambda f: format_csv(f[::-1]).encode(),
    "currency": lambda f: format_csv(format_sales(f, "${:,.2f}".format)).encode(),
    "percent": lambda f: format_csv(format_sales(f, "{}%".format)).encode(),
    "spaced": lambda f: format_csv(
        format_sales(f, lambda x: f"{x:,} €".replace(",", " "))
    ).encode(),
    "day first": lambda f: format_csv(f, date_format="%d/%m/%Y").encode(),
    "month first": lambda f: format_csv(f, date_format="%m/%d/%y").encode(),
    "month names": lambda f: format_csv(f, date_format="%B %d, %Y").encode(),
    "midnight": lambda f: format_csv(f, date_format="%Y-%m-%d %H:%M:%S").encode(),
    "excel dates": lambda f: format_csv(
        f.assign(date=(f["date"] - pd.Timestamp("1899-12-30")).dt.days)
    ).encode(),
}
WRITERS = {
    "parquet": lambda frame, path: frame.to_parquet(path),
    "jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso"
    ),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False, startrow=2),
}


def read_contents(*sources):
    panel = read_panel(*sources).panel
    notes = panel.notes
    note_texts = [
        [notes.texts[notes.text_index[n]] for n in notes.get_indices(row)] for row in range(60)
    ]
    return panel.keys.to_numpy().tolist(), panel.times.tolist(), panel.values.tolist(), note_texts


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_text_files(variant, tmp_path):
    for name, frame in (("series", SERIES), ("notes", NOTES)):
        (tmp_path / f"{name}.csv").write_bytes(CSV_VARIANTS[variant](frame))
    assert read_contents(tmp_path / "series.csv", tmp_path / "notes.csv") == read_contents(
        SERIES, NOTES
    )


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(suffix, tmp_path):
    paths = [tmp_path / f"{name}.{suffix}" for name in ("series", "notes")]
    for frame, path in zip((SERIES, NOTES), paths, strict=True):
        WRITERS[suffix](frame, path)
    assert read_contents(*paths) == read_contents(SERIES, NOTES)


@pytest.mark.parametrize(
    ("text", "message", "fix_options"),
    [
        (
            "date,y\n01/02/2020,1\n01/03/2020,2\n01/04/2020,3",
            "date-order",
            {"date_order": "day-first"},
        ),
        ("date;y\n2020-01-01;1.234\n2020-01-02;2.345", "--decimal", {"decimal": ","}),
        (
            "date,a,b\n2020-01-01,1,2\n2020-01-02,3,4",
            "'a', 'b'.*--target-cols",
            {"target_cols": "b"},
        ),
        (
            "date,y\n2020-01-01,1\n2020-01-02,2\n2020-01-02,3",
            "2020-01-02.*--duplicates",
            {"duplicates": "sum"},
        ),
        ("date,y\n2020-01-01,1", "--freq", {"freq": "D"}),
        (
            "date,y\n2020-01-01,1\n2020-01-02,lots",
            "row 3, column 'y': 'lots' is not a number",
            None,
        ),
        ("date,y\n2020-01-01,1\n2020-13-02,2", "row 3.* is not a date", None),
        ("date,y\n2020-01-01,1\n2020-01-02,2\n2020-01-03,2\n2220-01-04,3", "mistyped", None),
        ("date,y\n2020-01-01,1\n2020-01-02,2,5", "more cells than the header", None),
        ("2020-01-01,1\n2020-01-02,2", "header row", None),
        ("date,y\n2020-01-01,\n2020-01-02,", "no values", None),
        ("date,y,y\n2020-01-01,1,2", "two columns named", None),
        ("date,y\n", "no rows", None),
        ("", "empty", None),
    ],
)
def test_invalid_file_error_names_the_cause_and_the_option(text, message, fix_options, tmp_path):
    (tmp_path / "series.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        read_panel(tmp_path / "series.csv")
    if fix_options:
        assert read_panel(
            tmp_path / "series.csv", None, ReadOptions(**fix_options)
        ).panel.values.size


def test_valid_utf8_is_not_decoded_as_a_code_page(tmp_path):
    name = "Dulu \U0001f469\u200d\U0001f3a8 \u2705"
    (tmp_path / "series.csv").write_text(format_csv(SERIES[:30].assign(store=name)), "utf-8")
    assert read_panel(tmp_path / "series.csv").panel.keys["store"].tolist() == [name]


def test_a_note_finds_its_series_in_another_case_or_unicode_form():
    series = SERIES.assign(store=np.repeat(["Gen\u00e8ve", "North"], 30))
    notes = NOTES.assign(store=["gene\u0300ve", "NORTH", None] * 4)
    assert read_contents(series, notes)[3] == read_contents(SERIES, NOTES)[3]


def test_series_are_in_natural_sort_order():
    series = SERIES.assign(store=np.repeat(["store 10", "store 2"], 30))
    panel = read_panel(series).panel
    assert panel.keys["store"].tolist() == ["store 2", "store 10"]
    assert panel.values[0] == series["sales"][30]


def test_an_id_typed_in_another_case_is_the_same_series():
    series = SERIES.assign(store=["007"] * 30 + ["na", "Na"] + ["NA"] * 28)
    assert read_contents(series, NOTES) == read_contents(SERIES, NOTES)


def test_ids_that_differ_in_case_and_share_a_date_are_two_series():
    series = SERIES.assign(store=np.repeat(["a", "A"], 30))
    assert read_panel(series).panel.keys["store"].tolist() == ["A", "a"]


def test_a_future_table_finds_its_series_in_another_case_and_ignores_others():
    options = ReadOptions(target_cols="sales", known_cols="price")
    panel, columns, _ = read_panel(SERIES.assign(price=1.0), None, options, horizon=1)
    date = DATES[-1] + pd.Timedelta(7, "D")
    future = pd.DataFrame({"store": ["na", "x", "y", "007"], "date": date, "price": [2, 3, 4, 5]})
    merged = merge_future_covariates(panel, tables.read_table(future, "future"), columns, options)
    assert merged.future_covariates[panel.last_rows + 1, 0].tolist() == [5, 2]


def test_a_total_row_is_reported_and_ignored(tmp_path):
    (tmp_path / "series.csv").write_text("date,y\n2020-01-01,1\n2020-01-02,2\nTotal,3\n")
    panel, _, messages = read_panel(tmp_path / "series.csv")
    assert panel.values.tolist() == [1, 2]
    assert "Row 4 is a footer and is ignored." in messages


def test_oversized_file_is_rejected_before_parsing(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(readers.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 2 GiB"):
        read_panel(tmp_path / "huge.csv")


@pytest.mark.parametrize("domain", ["Economy", "Energy", "Environment", "Health_US"])
def test_the_raw_time_mmd_files_work_as_they_are(domain, data_dir):
    series = data_dir / f"time-mmd/numerical/{domain}/{domain}.csv"
    notes = data_dir / f"time-mmd/textual/{domain}/{domain}_search.csv"
    options = ReadOptions(duplicates="consecutive" if domain == "Health_US" else None)
    panel, columns, _ = read_panel(series, notes, options)
    assert (columns.targets, len(panel.keys)) == (("OT",), 1)
    assert len(panel.notes.texts) > 1000
