"""Formats, frames, headers and ids."""

import gzip
import io
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlwt

from spectf_jax import InputError
from spectf_jax.data.reading import read_panel
from spectf_jax.tables.formats import readers
from tests.helpers import build_panel, get_future_dates

DAYS = pd.date_range("2024-01-01", periods=12)
FRAME = pd.DataFrame(
    {"store": np.repeat(["a", "b"], 12), "date": [*DAYS] * 2, "sales": np.arange(24.0)}
)
CSV = FRAME.to_csv(index=False)


def assert_matches_frame(source, **options):
    panel = build_panel(source, horizon=0, **options)
    assert panel.keys.iloc[:, 0].tolist() == ["a", "b"]
    assert panel.times.tolist() == FRAME["date"].tolist()
    assert panel.values.tolist() == FRAME["sales"].tolist()


def write_zip(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, CSV)


def write_xls(path):
    workbook = xlwt.Workbook()
    sheet = workbook.add_sheet("data")
    for row, line in enumerate(CSV.splitlines()):
        for column, cell in enumerate(line.split(",")):
            sheet.write(row, column, cell)
    workbook.save(str(path))


ARROW_BACKED = (
    FRAME.assign(date=FRAME["date"].dt.date).pipe(pa.table).to_pandas(types_mapper=pd.ArrowDtype)
)
WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(CSV.encode())),
    "a.csv.xz": lambda path: FRAME.to_csv(path, index=False),
    "a.zip": lambda path: write_zip(path, "data/a.csv", "__MACOSX/._a.csv"),
    "records.json": lambda path: FRAME.to_json(path, orient="records", date_format="iso", indent=1),
    "columns.json": lambda path: FRAME.to_json(path, date_format="iso"),
    "split.json": lambda path: FRAME.to_json(path, orient="split", date_format="iso"),
    "a.ods": lambda path: FRAME.to_excel(path, index=False),
    "a.xls": write_xls,
    "arrow.parquet": ARROW_BACKED.to_parquet,
    "wide.csv": lambda path: FRAME.pivot(index="store", columns="date", values="sales").to_csv(
        path
    ),
    "wide.xlsx": lambda path: FRAME.pivot(index="store", columns="date", values="sales").to_excel(
        path
    ),
    "comments.csv": lambda path: path.write_text("# Licence; terms; contact\n" * 90 + CSV),
    "fenced.csv": lambda path: path.write_text(f"```csv\n{CSV}```\n"),
    "padded.csv": lambda path: path.write_text(CSV.replace("a,", "a\0\0,", 1)),
    "printed.txt": lambda path: path.write_text(FRAME.to_string()),
    "query.csv": lambda path: path.write_text(CSV + "\n(24 rows affected)\n"),
    "units.csv": lambda path: path.write_text(CSV.replace("\n", "\nname,day,EUR\n", 1)),
    "subtotals.csv": lambda path: path.write_text(
        CSV.replace("b,", "a Total,,66\nb,", 1) + "Total,,276\n"
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_file_formats_load(name, tmp_path):
    WRITERS[name](tmp_path / name)
    assert_matches_frame(tmp_path / name)


@pytest.mark.parametrize(
    "frame",
    [
        pl.from_pandas(FRAME).with_columns(
            pl.col("store").cast(pl.Categorical), pl.col("date").cast(pl.Date)
        ),
        pa.table(FRAME),
        ARROW_BACKED,
        FRAME.convert_dtypes(dtype_backend="pyarrow"),
        FRAME.convert_dtypes(),
        FRAME.set_index(["store", "date"])["sales"],
        FRAME.pivot(index="store", columns="date", values="sales"),
    ],
)
def test_frame_types_load(frame):
    assert_matches_frame(frame)


def test_unnamed_series_loads():
    assert get_future_dates(build_panel(pd.Series(range(12), DAYS))) == ["2024-01-13", "2024-01-14"]


def test_standard_input_loads(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(CSV.encode())))
    assert_matches_frame("-")


def test_sheet_is_selected_by_option_or_role(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"About": ["Synthetic"]}).to_excel(workbook, sheet_name="Cover", index=False)
        FRAME.to_excel(workbook, sheet_name="Sales", index=False)
        pd.DataFrame({"date": DAYS[:1], "text": "x"}).to_excel(
            workbook, sheet_name="Notes", index=False
        )
    assert_matches_frame(path)
    with pytest.raises(InputError, match="no sheet 'costs'"):
        build_panel(path, sheet="costs")
    assert_matches_frame(path, sheet="sales")
    assert build_panel(path, path, sheet=2).notes.texts == ["x"]


@pytest.mark.parametrize(
    ("name", "write", "message"),
    [
        ("a.xlsx", lambda path: write_zip(path, "a.csv"), "cannot be read"),
        ("a.zip", lambda path: write_zip(path, "a.csv", "b.csv"), "holds 2 files"),
        (
            "a.csv.gz",
            lambda path: path.write_bytes(gzip.compress(CSV.encode())[:-30]),
            "cannot be read",
        ),
        ("a.csv.gz", lambda path: path.write_bytes(gzip.compress(bytes(10**6))), "limit"),
        ("a.parquet", lambda path: path.write_text(CSV), "cannot be read"),
    ],
)
def test_invalid_files_raise(name, write, message, tmp_path, monkeypatch):
    monkeypatch.setattr(readers, "MAX_FILE_BYTES", 10**5)
    write(tmp_path / name)
    with pytest.raises(InputError, match=message):
        build_panel(tmp_path / name)


@pytest.mark.parametrize(
    "header",
    [
        "Price,Close,Close,Open,Open\nTicker,A,B,A,B\nDate,,,,\n",
        "Date,Close,,Open,\n,A,B,A,B\n",
        ",Close,,Open,\nDate,A,B,A,B\n",
    ],
)
def test_multirow_header_is_joined(header, tmp_path):
    (tmp_path / "a.csv").write_text(header + "".join(f"{day:%F},1,2,3,4\n" for day in DAYS))
    assert build_panel(tmp_path / "a.csv", target_cols="Open A").values[0] == 3


def test_wide_table_uses_string_columns_as_ids(tmp_path):
    header = "Province,Country,Lat,1990 [YR1990],1991 [YR1991],1992 [YR1992]\n"
    (tmp_path / "a.csv").write_text(header + ",A,1.5,1,2,3\n,B,2.5,1,..,3\nP,B,3.5,1,2,3\n")
    panel = build_panel(tmp_path / "a.csv")
    assert panel.keys.to_numpy().tolist() == [["", "A"], ["", "B"], ["P", "B"]]
    assert get_future_dates(panel)[0] == "1993-01-01"


def test_month_columns_are_melted():
    months = pd.date_range("2020", periods=12, freq="MS").strftime("%b")
    frame = pd.DataFrame(np.arange(24).reshape(2, 12), pd.Index([2022, 2023], name="Year"), months)
    panel = build_panel(frame)
    assert (panel.values[:24].tolist(), get_future_dates(panel)[0]) == (
        list(range(24)),
        "2024-01-01",
    )


def collect_note_series_pairs(panel):
    rows = [row for row in range(len(panel.values)) if panel.notes.get_indices(row)]
    return {
        (panel.notes.texts[panel.notes.text_index[n]], int(panel.series[r]))
        for r in rows
        for n in panel.notes.get_indices(r)
    }


def test_notes_may_name_only_some_of_the_ids():
    series = pd.concat([FRAME.assign(item=item) for item in (1, 2)])
    notes = pd.DataFrame(
        {"date": DAYS[3], "store": ["b", None, "a"], "item": [None, 2, 1], "text": list("pqr")}
    )
    panel = build_panel(series, notes)
    assert panel.keys.to_numpy().tolist() == [["a", 1], ["a", 2], ["b", 1], ["b", 2]]
    assert collect_note_series_pairs(panel) == {("p", 2), ("p", 3), ("q", 1), ("q", 3), ("r", 0)}


@pytest.mark.parametrize(
    ("series", "options"),
    [
        (FRAME, {}),
        (FRAME.pivot(index="date", columns="store", values="sales"), {"target_cols": ["a", "b"]}),
        (FRAME[:12].rename(columns={"store": "company"}), {}),
    ],
)
def test_notes_on_other_companies_apply_to_none(series, options):
    notes = pd.DataFrame({"date": DAYS[3], "company": list("axyz"), "text": list("pqrs")})
    assert collect_note_series_pairs(build_panel(series, notes, **options)) == {("p", 0)}


def test_empty_series_is_dropped():
    frame = pd.concat([FRAME, FRAME[:12].assign(store="c", sales=np.nan)])
    assert_matches_frame(frame)


def test_id_and_digit_variants_are_normalized():
    inconsistent = FRAME.assign(
        store=["a.", "A", *FRAME["store"][2:]], sales=["\uff10", *map(str, range(1, 24))]
    )
    assert_matches_frame(inconsistent)


def test_notes_and_events_without_text_are_dropped():
    empty = pd.DataFrame({"store": ["a"], "date": DAYS[:1], "text": [None]})
    panel = build_panel(FRAME, empty, events=empty)
    assert (panel.notes, panel.events) == (None, None)


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(state, tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        FRAME.assign(sales=7).to_excel(workbook, sheet_name="Series", index=False)
        FRAME.to_excel(workbook, sheet_name="Current", index=False)
        workbook.sheets["Series"].sheet_state = state
        workbook.book.active = 1
    assert_matches_frame(path)
    assert_matches_frame(path, sheet=1)
    assert build_panel(path, sheet="series").values[0] == 7


def test_ids_that_differ_in_spacing_are_one_series():
    frame = FRAME.replace({"a": "Old Town", "b": "Harbour"})
    frame.loc[:2, "store"] = ["Old\u00a0Town", "Old  Town", "Old\nTown"]
    assert build_panel(frame).keys["store"].tolist() == ["Harbour", "Old Town"]


@pytest.mark.parametrize(("second_id", "expected_count"), [("b", 1), ("Total", 2)])
def test_total_row_is_no_adjustment_unless_it_names_a_series(second_id, expected_count):
    adjustments = pd.DataFrame({"store": ["a", "Total"], "date": ["2024-01-13", None], "add": 5})
    panel = read_panel(FRAME.replace("b", second_id), adjustments=adjustments, horizon=2).panel
    assert len(panel.adjustments.rules) == expected_count
