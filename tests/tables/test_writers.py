import zipfile
from xml.etree import ElementTree

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape

from spectf_jax import InputError
from spectf_jax.tables.formats.workbook import MAX_ROWS
from spectf_jax.tables.formats.writers import round_forecasts, write_table


def test_a_workbook_keeps_text_as_text(tmp_path):
    frame = pd.DataFrame(
        {
            "=id": ["=1+1", "007", "#N/A", "bell\x07"],
            "code": 10**17 + 1,
            "day": pd.Timestamp("2024-03-01"),
            "instant": pd.Timestamp("2024-03-01 10:00", tz="Europe/Paris"),
            "y": [1.5, 2, 3, np.nan],
        }
    )
    write_table(frame, tmp_path / "a.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "a.xlsx").active
    assert {cell.data_type for cell in sheet["A"]} == {"s"}
    expected_row = [
        "=1+1",
        str(10**17 + 1),
        pd.Timestamp("2024-03-01"),
        "2024-03-01 10:00:00+01:00",
        1.5,
    ]
    assert [cell.value for cell in sheet[2]] == expected_row
    assert sheet["E5"].value is None


def test_workbook_over_row_limit_raises(tmp_path):
    with pytest.raises(InputError, match="Excel sheet holds 1,048,575"):
        write_table(pd.DataFrame({"y": np.zeros(MAX_ROWS)}), tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def test_rounding_preserves_small_values_and_small_differences():
    rows = [[123.456789123, 200.0], [1.23456789e-12, 2e-12], [1e9 + 0.123456, 1e9 + 1.5], [0, 0]]
    expected = [[123.4568, 200], [1.234568e-12, 2e-12], [1e9 + 0.123, 1e9 + 1.5], [0, 0]]
    np.testing.assert_allclose(round_forecasts(pd.DataFrame(rows)), expected, rtol=1e-15)


def test_workbook_text_survives_excel_unescaping(tmp_path):
    texts = ["lot_x0031_x0032_", "_x005F_", "end\uffff\ufffe", "_x0041\x07", "a\r\nb", "a_x_b"]
    write_table(pd.DataFrame({"_x0041_": texts}), tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as archive:
        sheet = ElementTree.fromstring(archive.read("xl/worksheets/sheet1.xml"))
    assert [unescape(node.text) for node in sheet.findall(".//{*}t")] == ["_x0041_", *texts]


def test_missing_text_is_an_empty_csv_cell(tmp_path):
    write_table(pd.DataFrame({"offer": ["tv", None, np.nan], "y": 1}), tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "offer,y\ntv,1\n,1\n,1\n"
