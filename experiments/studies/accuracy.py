"""Accuracy by domain and horizon, with the published scores."""

import pandas as pd

from experiments.studies import paper
from experiments.studies.options import TIME_MMD, StudyOptions

_MODELS = ("spectf", "spectf_plus", "tats", "mm_tsf", "timexer", "frets", "itransformer")
_SCORES = ["mse", "mae", "mse_paper", "mae_paper"]


def report_accuracy(study_options: StudyOptions) -> None:
    """Tables 1, 2, 7 and 8: each model's errors, with their standard deviation over the seeds."""
    models = ",".join(study_options.models or (*_MODELS, "naive", "seasonal_naive"))
    datasets = study_options.datasets or (*TIME_MMD, "economy_file_order", "ttc_climate")
    results = pd.concat(
        study_options.run_config(dataset, {"model": models}) for dataset in datasets
    )
    results["horizon"] = results["horizon"].astype(str)
    published = paper.read_published_scores().add_prefix("published_")
    results = results.join(published, on=["dataset", "model", "horizon"])
    study_options.write_table(
        "accuracy_by_horizon", _summarize_results(results, ["dataset", "model", "horizon"])
    )
    study_options.write_table("accuracy", _summarize_results(results, ["dataset", "model"]))
    not_run = published.xs(("chattime", "mean"), level=("model", "horizon"))
    study_options.write_table("chattime_not_run", not_run)


def _summarize_results(results: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Averages over the horizons that were run, so the published figures cover the same ones."""
    columns = [*_SCORES, "published_mse", "published_mae"]
    by_seed = results.groupby([*keys, "seed"], sort=False)[columns].mean().groupby(keys, sort=False)
    counts = results.groupby(keys, sort=False).agg(
        horizons=("horizon", "nunique"), seeds=("seed", "nunique")
    )
    return by_seed.mean().assign(seed_sd=by_seed["mse_paper"].std()).join(counts)
