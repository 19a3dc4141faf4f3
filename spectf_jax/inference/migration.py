"""Upgrades a saved model of an earlier format, one format at a time, with the same forecasts.

Each step takes the manifest and the nested dict of arrays, and edits them in place.
"""

from typing import Any

import numpy as np

from spectf_jax.models.ensemble.base_models.statistical import StatisticalModel
from spectf_jax.models.ensemble.config import EnsembleConfig

_Tree = dict[str, Any]
_FIELD_NAMES = {
    "categories": "category_counts",
    "many_years": "has_many_years",
    "many_series": "has_many_series",
    "tried": "candidate_effects",
}
_ARRAY_NAMES = {
    "letters": "char_ngrams",
    "letters_edges": "char_ngrams_indptr",
    "words": "word_ngrams",
    "words_edges": "word_ngrams_indptr",
    "meaning": "embeddings",
    "spread": "scale",
    "bar": "similarity_threshold",
    "memory": "index",
    "part": "hour_bin",
}
_OUTLOOK_ARRAY_NAMES = {"words": "vocabulary", "usual": "mean_score", "bar": "min_coverage"}
_PARAM_NAMES = {"constant": "intercept", "expected": "lag_weights", "blend": "weights"}


def migrate_model(manifest: _Tree, arrays: _Tree) -> None:
    """Upgrades `manifest` and `arrays` to the current format, in place."""
    steps = (_migrate_format_1, _migrate_format_2, _migrate_format_3)
    for step in steps[manifest["format_version"] - 1 :]:
        step(manifest, arrays)


def _migrate_format_1(manifest: _Tree, arrays: _Tree) -> None:
    """Format 1 had one id column, no categories, no backbone and one base model."""
    if _is_forecaster(metadata := manifest["about"]):
        schema = metadata["schema"]
        columns, frequency = schema["columns"], schema["frequency"]
        id_column, weekdays = columns.pop("id"), frequency.pop("weekdays")
        columns |= {"ids": [id_column] if id_column else [], "time_parts": [], "past": []}
        frequency["open_slots"] = weekdays if "0" in weekdays else ""
        schema["categories"] = [[] for _ in columns["known"]]
        metadata["arguments"]["backbone"] = "none"
    if manifest["model"] != "SpecTFPlus":
        return
    config, old_params, effects = manifest["config"], arrays["params"], {}
    responses = {
        "inputs": old_params.get("known_response"),
        "notes": old_params.get("text_response"),
    }
    accepted = [
        name for name, response in responses.items() if response and response["transfer"].any()
    ]
    count = len(responses["inputs"]["directions"]) if responses["inputs"] else 0
    if count:
        zeros = np.zeros(count, np.float32)
        effects["inputs"] = responses["inputs"] | {
            "levels": zeros[:, None],
            "size": zeros + 1,
            "freedom": zeros,
        }
    if "notes" in accepted:
        effects["notes"] = responses["notes"]
    base_model = "fusion" if old_params["correction"]["gain"] else "statistical"
    params = StatisticalModel(config["horizon"], (), EnsembleConfig()).init_params()
    params["weights"], has_attention = (
        old_params["blend"],
        bool(base_model == "fusion" and old_params["attends"]),
    )
    if base_model == "fusion":
        unused = () if has_attention else ("text", "attention", "shift")
        params["correction"] = {
            k: v for k, v in old_params["correction"].items() if k not in unused
        }
    arrays["params"] = {
        base_model: params,
        "blend": np.ones((1, 3), np.float32),
        "effects": effects,
    }
    if not (has_attention or "notes" in accepted):
        arrays.pop("projection", None)
    config.pop("without", None)
    config |= {"members": [base_model], "effects": accepted, "backbone": "none", "link": "moves"}
    config |= {"tried": [name for name in responses if responses[name]], "categories": [0] * count}


def _migrate_format_2(manifest: _Tree, arrays: _Tree) -> None:
    """The text residual regression read one step's notes, and paired only adjacent words."""
    if _is_forecaster(metadata := manifest["about"]):
        metadata.setdefault("shared_error", 0.0)  # Not every model of formats 1 and 2 has it.
    if outlook := arrays.get("readers", {}).get("outlook"):
        outlook |= {"steps": np.array(1), "pair_reach": np.array(0)}


def _migrate_format_3(manifest: _Tree, arrays: _Tree) -> None:
    """Format 3 stored no tables and no `EnsembleConfig`, and had other names and groupings."""
    metadata, config = manifest["about"], manifest["config"]
    if _is_forecaster(metadata):
        metadata["tables"] = {}
        metadata["schema"]["blank_rules"] = []  # Each table is then read by its own blank cells.
        metadata["calibration"] = _rename_keys(
            metadata["calibration"], {"independent": "sample_size"}
        )
    if manifest["model"] != "SpecTFPlus":
        return
    state, params = arrays.pop("readers", {}), _rename_keys(arrays["params"], _PARAM_NAMES)
    text_residuals = (
        {"pair_distance": int(state["outlook"].pop("pair_reach"))} if "outlook" in state else {}
    )
    config["config"] = {
        "text_lags": {"lag_count": config.pop("reach"), "component_count": config.pop("features")},
        "fusion": {"dim": config.pop("dim"), "text_dim": config.pop("text_dim")},
        "text_residuals": text_residuals,
        "calibration": {"zero_min_cycles": 0},
        "covariates": {"dense_fraction": 0.0},  # Rounding errors made any varying covariate dense.
        "stacking": {"adds_disagreement": False},
        "intermittent": {"is_enabled": False},
        "text_match": {"is_semantic": False},
    }
    config["link"] = "difference" if config["link"] == "moves" else config["link"]
    transforms, slopes = params.pop("effects", {}), {}
    if covariates := transforms.pop("inputs", None):
        transforms["covariate_encoding"] = {
            "levels": covariates.pop("levels"),
            "scale": covariates.pop("size"),
        }
        slopes["covariate_std"] = covariates.pop("freedom")
        transforms |= {"inputs": covariates} if "inputs" in config["effects"] else {}
    slopes["event_std"] = transforms.pop("event_freedom", np.zeros(0))
    if slopes := {name: std for name, std in slopes.items() if std.any()}:
        transforms["random_slopes"] = slopes
    config["effects"] = [*dict.fromkeys([*config["effects"], *transforms])]
    scales = [1, 1]
    if _is_forecaster(metadata) and "below" in metadata["calibration"]:
        scales, metadata["calibration"] = (
            [metadata["calibration"][x] for x in ("below", "above")],
            None,
        )
    arrays["params"] = params | {
        "transforms": transforms,
        "calibration": np.asarray(scales, np.float32),
    }
    arrays["host_state"] = {
        name: _rename_keys(tree, _OUTLOOK_ARRAY_NAMES if name == "outlook" else _ARRAY_NAMES)
        for name, tree in state.items()
    }
    manifest["config"] = _rename_keys(config, _FIELD_NAMES)


def _is_forecaster(metadata: Any) -> bool:
    """Returns whether `metadata` is from a Forecaster, and not from an experiment's checkpoint."""
    return isinstance(metadata, dict) and "arguments" in metadata


def _rename_keys(tree: Any, names: dict[str, str]) -> Any:
    if not isinstance(tree, dict):
        return tree
    return {names.get(key, key): _rename_keys(value, names) for key, value in tree.items()}
