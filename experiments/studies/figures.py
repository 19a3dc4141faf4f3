"""The paper's figures."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from experiments.runner import runs, scoring
from experiments.studies.options import StudyOptions

_SWEEPS: dict[str, dict[str, dict[str, Any]]] = {
    "learning rate": {
        f"{rate:g}": {"spectf.learning_rate": rate} for rate in (1e-5, 1e-4, 5e-4, 1e-3, 5e-3)
    },
    "dimension": {str(d): {"spectf.dim": d, "spectf.text_dim": 2 * d} for d in (4, 8, 16, 32)},
    "language model": {
        name.split("/")[1]: {"encoder.name": name}
        for name in (
            "sentence-transformers/all-MiniLM-L6-v2",
            "google-bert/bert-base-uncased",
            "distilbert/distilgpt2",
            "openai-community/gpt2",
        )
    },
}


def plot_fusion(study_options: StudyOptions) -> None:
    """Figures 1 and 3: a forecast with and without text, and the spectra around the fusion.

    The window is the middle one of the test rows, at the longest horizon and the first seed.
    """
    name, outputs = (study_options.datasets or ["agriculture"])[0], {}
    for text in ("none", "real"):
        config = study_options.build_config(name, {"text": text, "seeds": (0,)})
        experiment, run = runs.Experiment(config, study_options.workdir), runs.list_runs(config)[-1]
        experiment.execute_runs([run])
        fitted = experiment.load_model(run)
        cutoffs, actual = scoring.get_test_targets(experiment.dataset, run.horizon)
        middle_index = len(cutoffs) // 2
        outputs[text] = fitted.map_outputs(
            experiment.dataset, cutoffs[[middle_index]], lambda *x: x[-1], with_spectra=True
        )
    figure = Figure((11, 6), layout="constrained")
    time_axes, frequency_axes, attention_axes, amplitude_axes = figure.subplots(2, 2).ravel()
    output = outputs["real"]
    curves = {"actual": actual[middle_index], "with text": output.forecast[0]}
    for label, values in (curves | {"without text": outputs["none"].forecast[0]}).items():
        time_axes.plot(np.arange(1, run.horizon + 1), values, ".-", label=label)
        spectrum = np.abs(np.fft.rfft(values - values.mean(), norm="ortho"))
        frequency_axes.plot(np.fft.rfftfreq(run.horizon), spectrum, ".-")
    time_axes.set(title=f"{name}: forecast", xlabel="lead time")
    time_axes.legend()
    frequency_axes.set(title="Its spectrum, less the mean", xlabel="cycles a step")
    figure.colorbar(
        attention_axes.imshow(output.attention[0], "Blues", aspect="auto", origin="lower")
    )
    attention_axes.set(
        title="Attention", xlabel="step of the note, oldest first", ylabel="frequency bin"
    )
    for label in ("before", "after"):
        amplitude_axes.plot(
            np.abs(getattr(output, label)[0]).mean(axis=1), ".-", label=f"{label} fusion"
        )
    amplitude_axes.set(title="Mean amplitude", xlabel="frequency bin")
    amplitude_axes.legend()
    study_options.write_figure("fusion", figure)


def plot_sweeps(study_options: StudyOptions) -> None:
    """Figures 4 to 6: `mse_paper` against learning rate, dimension and language model."""
    name, figure, tables = (
        (study_options.datasets or ["agriculture"])[0],
        Figure((11, 3.4), layout="constrained"),
        {},
    )
    for axes, (title, points) in zip(
        figure.subplots(1, 3, sharey=True), _SWEEPS.items(), strict=True
    ):
        by_seed = pd.DataFrame(
            {
                label: study_options.run_config(name, overrides).groupby("seed")["mse_paper"].mean()
                for label, overrides in points.items()
            }
        )
        table = tables[title] = by_seed.agg(["mean", "std"]).T
        axes.errorbar(table.index, table["mean"], table["std"], fmt="o", capsize=3)
        axes.set(title=f"{name}: {title}")
        axes.tick_params("x", labelrotation=15)
    figure.axes[0].set_ylabel("mse_paper, with the seeds' deviation")
    study_options.write_table("sweeps", pd.concat(tables))
    study_options.write_figure("sweeps", figure)
