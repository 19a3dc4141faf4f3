"""Runs a config and reports the results as a table, results.csv and a plot."""

from pathlib import Path

import jax
import numpy as np
import pandas as pd
from ml_collections import ConfigDict

from experiments.data import datasets
from experiments.runner import registry, runs, scoring
from experiments.studies import paper
from spectf_jax.evaluation import naive
from spectf_jax.evaluation.text_ablation import evaluate_text_ablation
from spectf_jax.files import replace_atomically

_SCORES = ["mse", "mae", "mse_paper", "mae_paper"]
_PLOTTED_CUTOFFS = 12


def run_config(config: ConfigDict, workdir: Path | None = None) -> pd.DataFrame:
    """Executes a config's runs, writes and prints their results, and returns them."""
    workdir = workdir or Path("runs") / f"{config.dataset}-{config.model}-{config.text}"
    run_list = runs.list_runs(config)
    experiment = runs.Experiment(config, workdir)
    results = experiment.execute_runs(run_list)
    if jax.process_index():
        return results
    results = results.sort_values(["model", "horizon", "seed"])
    with replace_atomically(workdir / "results.csv") as temporary_path:
        results.to_csv(temporary_path, index=False)
    _plot_forecasts(experiment, run_list, workdir / "forecasts.png")
    print(
        f"\n{config.dataset}, text: {results['text'].iloc[0]}, mean of {len(config.seeds)} seed(s)"
    )
    table = _build_summary_table(experiment, results)
    print(table.to_string(float_format="{:.4f}".format, na_rep="-"))
    if config.verdict and datasets.uses_text(config, experiment.dataset.panel):
        run = run_list[-1]
        model, training = registry.build_model(run.model, run.horizon, run.settings)
        result = evaluate_text_ablation(model, experiment.get_run_dataset(run), training, run.seed)
        print(f"\n{run.model}: {result}")
    print(f"\nResults, checkpoints and a plot are in {workdir}")
    return results


def _build_summary_table(experiment: runs.Experiment, results: pd.DataFrame) -> pd.DataFrame:
    dataset, name = experiment.dataset, experiment.config.dataset
    table = results.groupby(["model", "horizon"])[_SCORES].mean()
    for model, horizon in table.index:
        cutoffs, actual = scoring.get_test_targets(dataset, horizon, experiment.config.data.history)
        series = dataset.panel.series[cutoffs]
        center, scale = (x[series, None] for x in dataset.scaling)
        naive_forecast = (naive.predict_naive(dataset.panel, cutoffs, horizon) - center) / scale
        scores = scoring.compute_scores(naive_forecast, actual, series)
        table.loc[(model, horizon), "naive mse"] = scores["mse"]
        table.loc[(model, horizon), "naive mse_paper"] = scores["mse_paper"]
    table = table.rename(index=str, level="horizon")
    published = paper.read_published_scores()
    if name in published.index:
        table = table.join(published.loc[name].add_prefix("published "))
    means = table.groupby("model").mean().assign(horizon="mean").set_index("horizon", append=True)
    return pd.concat([table, means]).sort_index(level="model", sort_remaining=False)


def _plot_forecasts(experiment: runs.Experiment, run_list: list[runs.Run], path: Path) -> None:
    """Draws each model's first run at a few test cutoffs of the last series."""
    from matplotlib.figure import Figure

    figure = Figure((11, 4), layout="constrained")
    axes, panel = figure.subplots(), experiment.dataset.panel
    horizon = run_list[0].horizon
    cutoffs, _ = scoring.get_test_targets(
        experiment.dataset, horizon, experiment.config.data.history
    )
    cutoffs = cutoffs[panel.series[cutoffs] == panel.series[cutoffs[-1]]]
    plotted_rows = np.arange(
        cutoffs[0] - min(horizon, panel.steps[cutoffs[0]]), cutoffs[-1] + horizon + 1
    )
    axes.plot(
        panel.steps[plotted_rows],
        panel.values[plotted_rows],
        color="0.25",
        linewidth=1,
        label="actual",
    )
    first_runs = {run.model: run for run in reversed(run_list)}
    for color, (name, run) in enumerate(sorted(first_runs.items())):
        fitted = experiment.load_model(run)
        scaled = fitted.predict_scaled(experiment.get_run_dataset(run), cutoffs)
        forecast = fitted.scaling.inverse_transform(scaled, panel.series[cutoffs])
        plotted_windows = np.s_[:: max(horizon, len(cutoffs) // _PLOTTED_CUTOFFS)]
        steps = panel.steps[cutoffs[plotted_windows], None] + np.arange(1, horizon + 1)
        axes.plot(steps.T, forecast[plotted_windows].T, color=f"C{color}")[0].set_label(name)
    axes.set(title=f"{experiment.config.dataset}: test forecasts, horizon {horizon}", xlabel="step")
    axes.legend()
    with replace_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
