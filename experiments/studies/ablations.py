"""Ablations of model components, and controls for the text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from experiments.studies.options import TIME_MMD, StudyOptions
from spectf_jax import SpecTFPlus
from spectf_jax.models.spectf.network import VARIANTS

# The paper's Table 3: MSE in the order of `VARIANTS`.
_PUBLISHED = {
    "agriculture": (0.103, 0.104, 0.115, 0.113, 0.132, 0.160),
    "health": (1.276, 1.289, 1.291, 1.297, 1.342, 1.668),
    "environment": (0.259, 0.263, 0.272, 0.330, 0.355, 0.379),
}


def report_spectf_ablations(study_options: StudyOptions) -> None:
    """Table 3: `mse_paper` of SpecTF without each component, and with shuffled text."""
    variants: dict[str, Any] = {name: {"spectf.variant": name} for name in VARIANTS}
    variants["shuffled_text"] = {"text": "shuffled"}
    table = _score_variants(
        study_options, study_options.datasets or list(_PUBLISHED), variants, "mse_paper"
    )
    published = pd.DataFrame(_PUBLISHED, VARIANTS).filter(table.columns).add_prefix("published ")
    study_options.write_table("ablations", table.join(published))


def report_ensemble_ablations(study_options: StudyOptions) -> None:
    """The `mse` of SpecTF+ without each base model and text transform, over its full `mse`."""
    overrides: dict[str, Any] = {"full": {}, "lookback of 24": {"spectf_plus.lookback": 24}}
    overrides |= {
        f"without {name}": {f"spectf_plus.{field}": tuple(x for x in components if x != name)}
        for field, components in (
            ("members", SpecTFPlus.members),
            ("effects", ("notes", "outlook")),
        )
        for name in components
    }
    variants = {name: {"model": "spectf_plus"} | override for name, override in overrides.items()}
    table = _score_variants(
        study_options, study_options.datasets or (*TIME_MMD, "demo", "tgtsf"), variants, "mse"
    )
    ratios = table / table.loc["full"]
    study_options.write_table(
        "plus_ablations", ratios.assign(geometric_mean=np.exp(np.log(ratios).mean(axis=1)))
    )


def report_text_controls(study_options: StudyOptions) -> None:
    """Each model's `mse` with real text, with shuffled text and with none."""
    variants = {
        f"{model}, {text}": {"model": model, "text": text}
        for model in study_options.models or ("spectf", "spectf_plus")
        for text in ("real", "shuffled", "none")
    }
    study_options.write_table(
        "text",
        _score_variants(
            study_options, study_options.datasets or (*TIME_MMD, "tgtsf"), variants, "mse"
        ).T,
        4,
    )


def _score_variants(
    study_options: StudyOptions, datasets: Sequence[str], variants: dict[str, Any], metric: str
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            dataset: {
                name: study_options.run_config(dataset, override)[metric].mean()
                for name, override in variants.items()
            }
            for dataset in datasets
        }
    )
