"""RCRPS on Context is Key, with and without each instance's text as a statement."""

import hashlib
import json
import logging

import numpy as np
import pandas as pd
import tqdm
from jaxtyping import Float

from experiments.data.context_is_key import MAX_RCRPS, Instance, load_instances
from experiments.runner.runs import compute_code_digest
from experiments.studies.options import StudyOptions
from spectf_jax import Forecaster, InputError
from spectf_jax.files import replace_atomically

_DEVELOPMENT_SEEDS = (1, 2)
# Each quantile level gives one sample path.
_QUANTILE_LEVELS = [(index + 0.5) / 100 for index in range(100)]
_VARIANTS = {"no text": False, "text": True}


def report_context_is_key(study_options: StudyOptions) -> None:
    """RCRPS on Context is Key with and without text, on seeds 1 and 2 and on seeds 3 to 5."""
    logging.getLogger("spectf_jax").setLevel(logging.ERROR)
    instances = [
        instance
        for instance in load_instances()
        if instance.task in (study_options.datasets or [instance.task])
        and (instance.seed in _DEVELOPMENT_SEEDS or not study_options.development)
    ]
    if not instances:
        raise InputError(f"Context is Key has no task named {study_options.datasets[0]!r}.")
    rows = [
        {"task": instance.task, "seed": instance.seed, "weight": instance.weight}
        | {name: _score_instance(instance, x, study_options) for name, x in _VARIANTS.items()}
        for instance in tqdm.tqdm(instances, unit="instance")
    ]
    scores = pd.DataFrame(rows)
    scores["seeds"] = np.where(scores["seed"].isin(_DEVELOPMENT_SEEDS), "1 and 2", "3 to 5")
    by_task = average_scores(scores, ["task", "seeds"]).unstack()
    study_options.write_table("context_is_key_by_task", by_task)
    study_options.write_table("context_is_key", average_scores(scores, ["seeds"]))


def average_scores(scores: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """Returns each variant's mean by `keys`, weighted by the column `weight`."""
    weights = scores["weight"] / scores.groupby(keys)["weight"].transform("sum")
    return scores[list(_VARIANTS)].mul(weights, axis=0).groupby([scores[x] for x in keys]).sum()


def _score_instance(instance: Instance, uses_text: bool, study_options: StudyOptions) -> float:
    """Returns the RCRPS, or its cap if the forecaster refuses the instance."""
    statements = [instance.text] if uses_text else []
    try:
        paths = predict_paths(instance.history, instance.horizon, statements, study_options)
    except InputError as error:
        tqdm.tqdm.write(f"{instance.task}, seed {instance.seed}, scores {MAX_RCRPS}: {error}")
        return MAX_RCRPS
    return instance.target.compute_rcrps(paths)


def predict_paths(
    history: pd.DataFrame, horizon: int, statements: list[str], study_options: StudyOptions
) -> Float[np.ndarray, "paths horizon"]:
    """Returns the default model's quantiles, which are cached on disk until the code changes."""
    model = Forecaster(horizon, precision=study_options.precision)
    key = [history.to_csv(), horizon, statements, model.precision, compute_code_digest(model.model)]
    digest = hashlib.sha256(json.dumps(key).encode()).hexdigest()
    path = study_options.workdir / "context_is_key" / f"{digest}.npy"
    if not path.exists():
        forecast = model.fit(history, statements=statements).predict(quantiles=_QUANTILE_LEVELS)
        with replace_atomically(path) as temporary_path:
            np.save(temporary_path, forecast.filter(like="_ql").to_numpy().T)
    return np.load(path)
