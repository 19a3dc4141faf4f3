"""Regenerates a table or figure: `python -m experiments.study NAME`. With no name, lists them."""

from pathlib import Path

from absl import flags

from experiments.runner import command
from experiments.studies import (
    ablations,
    accuracy,
    context_is_key,
    cost,
    figures,
    planning,
    reliability,
    tasks,
    texts,
)
from experiments.studies.options import StudyOptions

STUDIES = {
    "accuracy": accuracy.report_accuracy,
    "ablations": ablations.report_spectf_ablations,
    "cost": cost.report_cost,
    "fusion": figures.plot_fusion,
    "sweeps": figures.plot_sweeps,
    "plus_ablations": ablations.report_ensemble_ablations,
    "text": ablations.report_text_controls,
    "tasks": tasks.report_tasks,
    "texts": texts.report_text_datasets,
    "text_ablations": texts.report_text_ablations,
    "context_is_key": context_is_key.report_context_is_key,
    "verdicts": reliability.report_verdicts,
    "coverage": reliability.report_coverage,
    "totals": planning.report_totals,
    "holidays": planning.report_holidays,
}

_WORKDIR = flags.DEFINE_string(
    "workdir", "runs/studies", "Output directory for runs, tables and figures."
)
_DATASETS = flags.DEFINE_list("datasets", [], "Configs. By default, those that the paper uses.")
_MODELS = flags.DEFINE_list("models", [], "Models. By default, those that the paper uses.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "The seed count.", lower_bound=1)
_HORIZONS = flags.DEFINE_integer("horizons", 4, "Horizon count, shortest first.", lower_bound=1)
_EPOCH_STEPS = flags.DEFINE_integer("epoch_steps", None, "Maximum steps per epoch of --models.")
_DATA = flags.DEFINE_string("data", None, "The study's data directory or file.")
_HORIZON = flags.DEFINE_integer("horizon", None, "The horizon, for texts.", lower_bound=1)
_DEVELOPMENT = flags.DEFINE_bool("development", False, "Score only rows before the test windows.")
_PRECISION = flags.DEFINE_string("precision", "auto", "The backbone's precision.")


def main(name: str = "") -> None:
    """Runs the study `name`, or exits with the list of studies."""
    if name not in STUDIES:
        descriptions = (
            f"  {key}: {str(study.__doc__).splitlines()[0]}" for key, study in STUDIES.items()
        )
        raise SystemExit("\n".join(["Name one of these studies.", *descriptions]))
    study_options = StudyOptions(
        Path(_WORKDIR.value),
        datasets=_DATASETS.value,
        models=_MODELS.value,
        seed_count=_SEEDS.value,
        horizon_count=_HORIZONS.value,
        epoch_steps=_EPOCH_STEPS.value,
        data_path=_DATA.value,
        horizon=_HORIZON.value,
        development=_DEVELOPMENT.value,
        precision=_PRECISION.value,
    )
    STUDIES[name](study_options)


if __name__ == "__main__":
    command.run_main(main)
