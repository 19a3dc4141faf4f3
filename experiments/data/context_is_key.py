"""Reads the Context is Key benchmark (Williams et al., 2025), and computes its metric."""

import dataclasses
import fractions
import json
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float

from experiments.data import sources

_TEXT_FIELDS = ("background", "scenario", "constraints")
_VIOLATION_WEIGHT = 10
MAX_RCRPS = 5.0


@dataclasses.dataclass(frozen=True)
class ScoringTarget:
    """The future values of an instance and the parameters of its metric. No forecaster sees them.

    Attributes:
        actual: The future values.
        scale: Multiplies errors and constraint violations.
        region: The steps that have half of the weight, if any.
        lower_bound: A constraint on every step.
        upper_bound: A constraint on every step.
        step_upper_bounds: Constraints on single steps, by step index.
    """

    actual: Float[np.ndarray, " horizon"]
    scale: float
    region: tuple[int, ...] = ()
    lower_bound: float = -np.inf
    upper_bound: float = np.inf
    step_upper_bounds: dict[int, float] = dataclasses.field(default_factory=dict)

    def compute_rcrps(self, paths: Float[np.ndarray, "paths horizon"]) -> float:
        """Returns the region-of-interest CRPS of equally likely `paths`, capped at 5."""
        crps = compute_crps(paths, self.actual)
        region_mask = np.isin(np.arange(len(crps)), self.region)
        error = np.mean([crps[mask].mean() for mask in (region_mask, ~region_mask) if mask.any()])
        violations = np.abs(paths - paths.clip(self.lower_bound, self.upper_bound)).mean(axis=1)
        if bounds := self.step_upper_bounds:
            excess = paths[:, list(bounds)] - np.array([list(bounds.values())])
            violations += excess.clip(min=0).mean(axis=1)
        penalty = compute_crps(_VIOLATION_WEIGHT * violations[:, None], np.zeros(1)).item()
        return min(float(self.scale * (error + penalty)), MAX_RCRPS)


@dataclasses.dataclass(frozen=True)
class Instance:
    """One seed of one task. A forecaster gets `history`, `horizon` and `text`."""

    task: str
    seed: int
    weight: float
    history: pd.DataFrame
    text: str
    target: ScoringTarget

    @property
    def horizon(self) -> int:
        """The number of steps to forecast."""
        return len(self.target.actual)

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        """Returns the instance of one line of the file. The target is the last column."""
        name, values = json.loads(record["past_time"]).popitem()
        history = pd.DataFrame({"date": pd.to_datetime(list(values)), name: list(values.values())})
        lower_bound, upper_bound = record["constraint_min"], record["constraint_max"]
        step_bounds = (record[f"constraint_variable_max_{key}"] for key in ("index", "values"))
        target = ScoringTarget(
            actual=np.array(list(json.loads(record["future_time"])[name].values()), float),
            scale=record["metric_scaling"],
            region=tuple(record["region_of_interest"]),
            lower_bound=-np.inf if lower_bound is None else lower_bound,
            upper_bound=np.inf if upper_bound is None else upper_bound,
            step_upper_bounds=dict(zip(*step_bounds, strict=True)),
        )
        text = "\n".join(record[field] for field in _TEXT_FIELDS if record[field])
        weight = float(fractions.Fraction(record["weight"]))
        return cls(record["name"], record["seed"], weight, history, text, target)


def load_instances() -> list[Instance]:
    """Returns the 5 seeds of each of the 71 tasks, downloading them if necessary."""
    lines = sources.locate_file("cik/all_tasks.jsonl").read_bytes().splitlines()
    return [Instance.from_record(json.loads(line)) for line in lines]


def compute_crps(
    paths: Float[np.ndarray, "paths horizon"], actual: Float[np.ndarray, " horizon"]
) -> Float[np.ndarray, " horizon"]:
    """Returns the CRPS of the empirical distribution of `paths` at each step."""
    mean_distance = np.abs(paths[:, None] - paths[None]).mean(axis=(0, 1))
    return np.abs(paths - actual[None]).mean(axis=0) - mean_distance / 2
