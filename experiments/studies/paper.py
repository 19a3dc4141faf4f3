"""The scores that the paper publishes."""

from pathlib import Path

import pandas as pd


def read_published_scores() -> pd.DataFrame:
    """Returns `mse` and `mae` by data set, model and horizon. A horizon is text, or `mean`."""
    table = pd.read_csv(Path(__file__).with_name("paper_scores.tsv"), sep="\t", comment="#")
    cells = table.melt(["dataset", "horizon"], var_name="model")
    cells[["mse", "mae"]] = cells.pop("value").str.split(" / ", expand=True).astype(float)
    return cells.set_index(["dataset", "model", "horizon"]).sort_index()
