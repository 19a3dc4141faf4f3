import html.parser
import shutil

import numpy as np
import pandas as pd
import pytest

from spectf_jax import Forecaster
from spectf_jax.cli.main import main
from tests import helpers

MARKUP = '<script>alert(1)</script> $\\frac{ =cmd|"x"'


@pytest.fixture
def directory(synthetic_dataset, tmp_path, monkeypatch):
    synthetic_dataset[0].to_csv(tmp_path / "sales.csv", index=False)
    synthetic_dataset[1].to_csv(tmp_path / "notes.csv", index=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_command(line, encoder=None):
    main([*line.split(), *(["--encoder", encoder.name] if encoder else [])])


def test_the_command_the_class_and_a_saved_model_in_a_new_process_agree(
    directory, fitted_forecaster, encoder
):
    run_command(
        "forecast sales.csv --text notes.csv --horizon 8 --output a.csv --save model", encoder
    )
    line = "-m spectf_jax predict model sales.csv --text notes.csv --output b.parquet"
    result = helpers.run_python(*line.split(), cwd=directory)
    assert result.returncode == 0, result.stderr
    expected = fitted_forecaster.predict(level=[80, 95])
    written = pd.read_csv("a.csv").astype({"date": expected["date"].dtype})
    pd.testing.assert_frame_equal(written, expected, rtol=1e-6)
    pd.testing.assert_frame_equal(pd.read_parquet("b.parquet"), expected, rtol=1e-6)

    stored = [path.read_bytes() for path in (directory / "model").rglob("*") if path.is_file()]
    assert not any(b"critic" in data or data.startswith(b"\x80") for data in stored)


def test_model_loads_with_a_relocated_encoder(
    directory, fitted_forecaster, encoder, synthetic_dataset
):
    fitted_forecaster.save("model")
    relocated = Forecaster.load(
        "model", encoder=str(shutil.copytree(encoder.name, directory / "moved"))
    )
    np.testing.assert_allclose(
        relocated.predict(*synthetic_dataset)["SpecTF"],
        fitted_forecaster.predict()["SpecTF"],
        rtol=1e-5,
    )


def test_backtest_writes_forecasts_and_prints_scores(directory, encoder, capsys):
    run_command(
        "backtest sales.csv --text notes.csv --horizon 8 --windows 3 --step 2 --output b.tsv",
        encoder,
    )
    frame = pd.read_csv("b.tsv", sep="\t", parse_dates=["cutoff"])
    assert list(frame)[:5] == ["unique_id", "date", "cutoff", "sales", "SpecTF"]
    assert frame["cutoff"].drop_duplicates().diff().dt.days.tolist()[1:] == [14, 14]
    assert "SeasonalNaive" in capsys.readouterr().out


def test_embed_fills_the_cache_that_forecast_reads(directory, encoder, monkeypatch, caplog):
    monkeypatch.setenv("SPECTF_CACHE_DIR", str(directory / "cache"))
    run_command("embed notes.csv", encoder)
    caplog.clear()
    run_command("forecast sales.csv --text notes.csv --horizon 8", encoder)
    assert "Embedded 0 of" in caplog.text


class ParsedPage(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_report_is_self_contained_and_escapes_user_text(directory, synthetic_dataset, encoder):
    synthetic_dataset[0].assign(store="=1+1 " + MARKUP).to_csv("sales.csv", index=False)
    synthetic_dataset[1].assign(
        text=synthetic_dataset[1]["text"].str.replace("The ", "$\\frac{$ <script>")
    ).to_csv("notes.csv", index=False)
    run_command(
        "forecast sales.csv --text notes.csv --horizon 8 --output f.csv --report r.html", encoder
    )
    page = ParsedPage(directory / "r.html")
    assert not page.links
    for phrase in (
        MARKUP,
        "The notes help",
        "SeasonalNaive",
        "notes are within",
    ):
        assert phrase in page.text
    assert pd.read_csv("f.csv")["store"][0] == "'=1+1 " + MARKUP


def test_report_on_a_short_series_lists_its_omissions(directory):
    helpers.build_weekly_frame([1.0, 2]).to_csv("short.csv", index=False)
    run_command("forecast short.csv --horizon 2 --report r.html")
    for phrase in ("No backtest", "Too short to learn from"):
        assert phrase in ParsedPage(directory / "r.html").text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("forecast absent.csv --horizon 2", "no file absent.csv"),
        ("forecast sales.csv --horizon 2 --output ./sales.csv", "also an input"),
        ("forecast sales.csv --text notes.csv --horizon 2 --report notes.csv", "also an input"),
        ("forecast sales.csv --horizon 2 --save .", "Nothing was saved"),
        ("forecast sales.csv --horizon 2 --level 0.8", "percentages"),
        ("forecast sales.csv --horizon 2 --target-cols units", "no column 'units'"),
        ("predict . sales.csv", "not a saved model"),
    ],
)
def test_invalid_input_gives_one_line_and_changes_no_file(directory, line, message):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run_command(line)
    assert {path: path.read_bytes() for path in directory.iterdir()} == before
