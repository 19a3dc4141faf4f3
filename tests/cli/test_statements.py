import numpy as np
import pandas as pd
import pytest

from spectf_jax.cli.main import main

CLOSURE = "Harbour is shut from 3 to 5 March"
EMAIL = "Subject: March\n\nHello,\n\nMill sells 20% more on 6 March. Is Station open on 7 March?\n"


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    days = pd.date_range(end="2025-02-28", periods=120)
    keys = pd.MultiIndex.from_product([["Harbour", "Mill", "Old Town", "Station"], days])
    frame = keys.to_frame(index=False, name=["store", "date"])
    frame["sales"] = 100 + np.random.default_rng(0).normal(0, 3, len(frame))
    frame.to_csv("sales.csv", index=False)
    (tmp_path / "email.txt").write_text(EMAIL)


def run_command(line, *arguments):
    main([*line.split(), *arguments])


def test_forecast_parse_and_predict_agree(capsys):
    flags = ["--statement", CLOSURE, "--statements", "email.txt"]
    run_command("forecast sales.csv --horizon 7 --output a.csv --save model", *flags)
    log, expected = capsys.readouterr().err, pd.read_csv("a.csv")
    assert f'"{CLOSURE}" is read as' in log and '"Is Station open on 7 March?" is not used' in log
    assert np.flatnonzero(expected["SpecTF"] == 0).tolist() == [2, 3, 4]
    assert expected["SpecTF"][12] == pytest.approx(120, abs=5)

    run_command("parse sales.csv --output table.xlsx", *flags)
    run_command("predict model sales.csv --no-statements --adjustments table.xlsx --output b.csv")
    run_command("predict model sales.csv --output c.csv")
    for name in ("b.csv", "c.csv"):
        pd.testing.assert_frame_equal(pd.read_csv(name), expected)

    run_command("what-if model sales.csv --no-statements --output d.csv")
    assert np.flatnonzero(pd.read_csv("d.csv")["change"]).tolist() == [2, 3, 4, 12]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("parse sales.csv", "nothing to parse"),
        ("parse sales.csv --statements absent.txt", "no file 'absent.txt'"),
        ("parse sales.csv --statements email.txt --language-model llama", "must be a URL"),
        ("forecast sales.csv --horizon 7 --statements email.txt --report email.txt", "an input"),
        ("predict model sales.csv --statement Closed --no-statements", "cannot be combined"),
    ],
)
def test_invalid_flags_give_one_line(line, message):
    with pytest.raises(SystemExit, match=f"^error: .*{message}"):
        run_command(line)
