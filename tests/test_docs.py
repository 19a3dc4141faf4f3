import re
import shlex

import pandas as pd
import pytest

from spectf_jax.cli.main import main
from spectf_jax.pretrained.hub import ModelSource
from tests import helpers
from tests.helpers import ROOT

PAGES = [
    ROOT / "docs/forecasting.md",
    ROOT / "docs/planning.md",
    ROOT / "docs/statements.md",
    ROOT / "docs/jax.md",
    ROOT / "docs/architecture.md",
    ROOT / "README.md",
]


@pytest.fixture
def run_page(encoder, tmp_path, monkeypatch):
    """Returns a function that runs a page's code blocks, with the tiny encoder and no backbone."""
    tiny = ModelSource.from_name(encoder.name)
    monkeypatch.setattr(ModelSource, "from_name", lambda *_: tiny)
    monkeypatch.chdir(tmp_path)

    def run_examples(page):
        namespace = {}
        for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S):
            if language == "python":
                exec(code, namespace)
            for line in re.findall(r"^spectf (.*)", code.replace("\\\n", ""), re.M):
                main(shlex.split(line))

    return run_examples


@pytest.mark.slow
def test_the_examples_run(run_page, tmp_path):
    for page in PAGES:
        run_page(page)
    written = {path.name for path in tmp_path.iterdir()}
    assert {"forecast.csv", "again.csv", "backtest.csv", "forecast.png", "report.html"} <= written


@pytest.mark.slow
def test_tutorial_writes_a_workbook_and_a_report(run_page, tmp_path):
    run_page(ROOT / "docs/tutorial.md")
    plan = (
        pd.read_excel("plan.xlsx", engine="calamine")
        .set_index(["store", "product", "date"])
        .sort_index()["SpecTF"]
    )
    assert plan["Harbour", "(all)"].eq(0).tolist() == [0, 0, 0, 1, 1, 0, 0, 0]
    order = pd.read_excel("order.xlsx", engine="calamine").set_index(["store", "product"])["SpecTF"]
    assert order["Station", "Tea"] == pytest.approx(plan["Station", "Tea"].sum(), rel=1e-3)
    for name in ("report", "next", "python"):
        page = (tmp_path / f"{name}.html").read_text("utf-8")
        total = re.search(r"Total for the next 8 weeks</h2><strong>([\d,]+)", page)[1]
        assert int(total.replace(",", "")) == pytest.approx(plan["(all)"].sum(), rel=1e-3)
        assert "The events help" in page
        assert "Harbour is closed for a refit" in page


@pytest.mark.slow
@pytest.mark.usefixtures("data_dir")  # Only a full run downloads the default models.
def test_the_readme_example_runs_with_the_default_models(tmp_path):
    series, notes = helpers.generate_dataset(steps=120)
    series.to_csv(tmp_path / "sales.csv", index=False)
    notes.to_csv(tmp_path / "notes.csv", index=False)
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)
    script = f"{code}forecast.to_csv('forecast.csv'); print(model.remarks[-1])"
    result = helpers.run_python("-c", script, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "pretrained" in result.stdout
    forecast = pd.read_csv(tmp_path / "forecast.csv")
    assert forecast["SpecTF"].between(series["sales"].min(), 1200).tolist() == [True] * 8
    assert forecast["SpecTF-hi-95"].max() <= 1200


def test_links_resolve():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
