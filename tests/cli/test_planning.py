import pandas as pd
import pytest

from spectf_jax.cli.main import main


def run_command(line):
    main(line.split())


@pytest.fixture
def directory(synthetic_dataset, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.concat(synthetic_dataset[0].assign(store=name) for name in "ab").to_csv(
        "sales.csv", index=False
    )
    (tmp_path / "more.csv").write_text("store,percent\na,10%\n")
    return tmp_path


def test_forecast_writes_totals_to_a_workbook_and_what_if_compares(directory):
    run_command(
        "forecast sales.csv --horizon 8 --adjustments more.csv --totals all --output f.xlsx "
        "--save model"
    )
    sheets = pd.read_excel("f.xlsx", sheet_name=None, engine="openpyxl")
    assert sheets["results"]["store"].unique().tolist() == ["a", "b", "(all)"]
    assert sheets["remarks"]["remark"].str.startswith("Adjusted store 'a'").any()

    run_command("what-if model sales.csv --no-adjustments --over-horizon --output w.csv")
    comparison = pd.read_csv("w.csv")
    assert (comparison["baseline"] / comparison["SpecTF"]).tolist() == pytest.approx([1.1, 1])


def test_a_backtest_writes_its_scores(directory, capsys):
    run_command(
        "backtest sales.csv --horizon 8 --windows 3 --totals all --output b.xlsx --by-step s.csv"
    )
    sheets = pd.read_excel("b.xlsx", sheet_name=None, engine="openpyxl")
    assert list(sheets) == ["results", "scores", "by_series", "by_step", "by_total"]
    pd.testing.assert_frame_equal(pd.read_csv("s.csv"), sheets["by_step"], check_dtype=False)
    assert "Total by all" in capsys.readouterr().out


def test_each_message_is_logged_once(directory, fitted_forecaster, synthetic_dataset, capsys):
    synthetic_dataset[0].to_csv("sales.csv", index=False)
    fitted_forecaster.save("model")
    run_command("what-if model sales.csv --no-text --adjustments more.csv")
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == len(set(lines)) > 2
    assert not any("Embedded" in line for line in lines)
