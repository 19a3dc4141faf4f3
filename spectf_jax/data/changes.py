"""The arithmetic of adjustments: applies them to forecasts, and inverts them on past values.

A step's value is taken to accrue evenly over its period. The period is cut into segments wherever
an adjustment starts or stops, and the adjusted value is the segments' weighted mean. A step with
uncertain adjustments has one outcome, with its own segments, for each subset of them.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy
from jaxtyping import Bool, Float, Int

from spectf_jax.errors import InputError
from spectf_jax.tables.ranges import expand_ranges

AMOUNTS = ("percent", "add", "at_least", "at_most", "set_to")  # In the order that they apply.
MAX_UNCERTAIN_ADJUSTMENTS = 8  # On one step.
_TICKS_PER_STEP = 2**32
_BOUND_RTOL = 1e-9
_MAX_CHUNK_SIZE = 2_000_000
# A mixture interpolates the unadjusted quantiles from the coarse normal scores to the fine ones.
_COARSE_SCORES = np.linspace(-3.5, 3.5, 29)
_FINE_SCORES = np.linspace(-3.5, 3.5, 897)
COARSE_LEVELS = tuple(scipy.special.ndtr(_COARSE_SCORES).round(9).tolist())
_FINE_MASSES = np.diff([0, *scipy.special.ndtr((_FINE_SCORES[1:] + _FINE_SCORES[:-1]) / 2), 1])


class Coverage(NamedTuple):
    """Pairs of a rule and a step, with the fraction of the step's period that the rule covers."""

    rule: Int[np.ndarray, " pairs"]
    step: Int[np.ndarray, " pairs"]
    start_fraction: Float[np.ndarray, " pairs"]
    stop_fraction: Float[np.ndarray, " pairs"]

    def select(self, indices: np.ndarray) -> "Coverage":
        """Returns the pairs at `indices`, which may be a mask."""
        return Coverage(*(field[indices] for field in self))


class Segments(NamedTuple):
    """Subintervals with constant amounts, sorted by `step`. `set_to` is NaN where unset."""

    step: Int[np.ndarray, " segments"]
    weight: Float[np.ndarray, " segments"]
    factor: Float[np.ndarray, " segments"]
    add: Float[np.ndarray, " segments"]
    at_least: Float[np.ndarray, " segments"]
    at_most: Float[np.ndarray, " segments"]
    set_to: Float[np.ndarray, " segments"]

    @classmethod
    def from_coverage(cls, rules: pd.DataFrame, coverage: Coverage, step_count: int) -> "Segments":
        """Combines the rules on the steps 0 to `step_count` - 1. The last `set_to` wins."""
        starts, stops = (
            coverage.step * _TICKS_PER_STEP + np.round(fraction * _TICKS_PER_STEP).astype(np.int64)
            for fraction in (coverage.start_fraction, coverage.stop_fraction)
        )
        edges = np.union1d(np.arange(step_count + 1) * _TICKS_PER_STEP, np.append(starts, stops))
        first_segments, stop_segments = np.searchsorted(edges, [starts, stops])
        pair, offset = expand_ranges(stop_segments - first_segments)
        segment, rule = first_segments[pair] + offset, coverage.rule[pair]
        amounts = {name: rules[name].to_numpy()[rule] for name in AMOUNTS}
        covered_fraction = (stops - starts)[pair] / _TICKS_PER_STEP
        add_divisor = np.where(rules["adds_in_full"].to_numpy()[rule], covered_fraction, 1)

        def reduce_amounts(ufunc: np.ufunc, initial: float, values: np.ndarray) -> np.ndarray:
            result = np.full(len(edges) - 1, initial)
            ufunc.at(result, segment, values)
            return result

        last_rule = reduce_amounts(np.maximum, -1, np.where(np.isnan(amounts["set_to"]), -1, rule))
        return cls(
            step=edges[:-1] // _TICKS_PER_STEP,
            weight=np.diff(edges) / _TICKS_PER_STEP,
            factor=reduce_amounts(np.multiply, 1.0, 1 + np.nan_to_num(amounts["percent"]) / 100),
            add=reduce_amounts(np.add, 0.0, np.nan_to_num(amounts["add"]) / add_divisor),
            at_least=reduce_amounts(np.fmax, -np.inf, amounts["at_least"]),
            at_most=reduce_amounts(np.fmin, np.inf, amounts["at_most"]),
            set_to=np.append(rules["set_to"], np.nan)[last_rule],
        )

    def select_steps(self, steps: Int[np.ndarray, " steps"]) -> "Segments":
        """Returns the segments of `steps`, which are renumbered from 0."""
        starts, stops = np.searchsorted(self.step, [steps, steps + 1])
        step, offset = expand_ranges(stops - starts)
        return Segments(step, *(field[starts[step] + offset] for field in self[1:]))

    def transform(
        self, values: Float[np.ndarray, "*batch steps"], floor: Float[np.ndarray, " steps"]
    ) -> Float[np.ndarray, "*batch steps"]:
        """Returns the adjusted values. Only `set_to` and `at_most` take one below `floor`."""
        rates = (values[..., self.step] * self.factor + self.add).clip(self.at_least, self.at_most)
        rates = np.where(np.isnan(self.set_to), rates, self.set_to)
        min_fixed_value = self._reduce_by_step(np.minimum, np.fmin(self.set_to, self.at_most))
        return np.maximum(self.sum_by_step(rates), np.minimum(floor, min_fixed_value))

    def invert(self, values: Float[np.ndarray, " steps"]) -> tuple[np.ndarray, np.ndarray]:
        """Returns the unadjusted values, and the direction in which each is censored.

        The direction is 1 where a value lies on `at_most`, so that the unadjusted value is at least
        the result; -1 where it lies on `at_least`; and otherwise 0. A value beyond a bound
        contradicts it, and is inverted as if there were none. The result is NaN where a value does
        not depend on the unadjusted one.
        """
        estimates, fixed_rates = np.full(len(values), np.nan), self.set_to
        # The transform is piecewise linear. Each pass solves it with the bounds that bind so far.
        for _ in range(np.bincount(self.step, minlength=1).max() + 1):
            is_free = np.isnan(fixed_rates)
            slope = self.sum_by_step(self.factor * is_free)
            intercept = self.sum_by_step(np.where(is_free, self.add, fixed_rates))
            np.divide(values - intercept, slope, out=estimates, where=slope > 0)
            rates = estimates[self.step] * self.factor + self.add
            tolerance = _BOUND_RTOL * np.abs(rates)
            is_upper, is_lower = (
                np.isnan(self.set_to) & is_binding
                for is_binding in (
                    rates + tolerance >= self.at_most,
                    rates - tolerance <= self.at_least,
                )
            )
            fixed_rates = np.select(
                [is_upper, is_lower], [self.at_most, self.at_least], self.set_to
            )
        is_censored = (slope == 0) & np.isclose(values, intercept, rtol=_BOUND_RTOL, atol=0)
        directions = np.sign(self.sum_by_step(is_upper * 1.0 - is_lower)) * is_censored
        # One negative value would remove the floor of a series that has never had any.
        return np.where(values >= 0, estimates.clip(min=0), estimates), directions

    def sum_by_step(self, values: Float[np.ndarray, "*batch segments"]) -> np.ndarray:
        """Returns the weighted sum of `values` over each step's segments."""
        return self._reduce_by_step(np.add, values * self.weight)

    def _reduce_by_step(self, ufunc: np.ufunc, values: np.ndarray) -> np.ndarray:
        return ufunc.reduceat(values, np.flatnonzero(np.diff(self.step, prepend=-1)), axis=-1)


@dataclasses.dataclass(frozen=True)
class Changes:
    """The adjustments on an array of forecast steps.

    Attributes:
        shape: The shape of that array.
        indices: The flat index of each outcome's step, in ascending order.
        probabilities: The probability of each outcome. Those of one step sum to 1.
        segments: Their `step` is the index of an outcome.
        has_uncertain_rules: Whether any rule, on these steps or others, has a probability under 1.
    """

    shape: tuple[int, ...]
    indices: Int[np.ndarray, " outcomes"]
    probabilities: Float[np.ndarray, " outcomes"]
    segments: Segments
    has_uncertain_rules: bool

    @classmethod
    def from_coverage(
        cls, rules: pd.DataFrame, coverage: Coverage, shape: tuple[int, ...]
    ) -> "Changes":
        """Enumerates each step's outcomes, taking uncertain rules to be independent."""
        indices, step = np.unique(coverage.step, return_inverse=True)
        probability = rules["probability"].to_numpy()[coverage.rule]
        is_uncertain = probability < 1
        uncertain_counts = np.bincount(step[is_uncertain], minlength=len(indices))
        if uncertain_counts.max(initial=0) > MAX_UNCERTAIN_ADJUSTMENTS:
            raise InputError(
                f"{uncertain_counts.max()} adjustments with a 'probability' cover one step, past "
                f"the limit of {MAX_UNCERTAIN_ADJUSTMENTS}. Merge some of the rows."
            )
        # Bit b of an outcome's number says whether the step's b-th uncertain rule occurs.
        bit = np.zeros(len(step), int)
        bit[is_uncertain] = pd.Series(step[is_uncertain]).groupby(step[is_uncertain]).cumcount()
        outcome_counts = 2**uncertain_counts
        pair, number = expand_ranges(outcome_counts[step])
        outcome = (outcome_counts.cumsum() - outcome_counts)[step[pair]] + number
        occurs = ~is_uncertain[pair] | ((number >> bit[pair]) % 2 == 1)
        probabilities = np.ones(outcome_counts.sum())
        np.multiply.at(
            probabilities, outcome, np.where(occurs, probability[pair], 1 - probability[pair])
        )
        coverage = coverage.select(pair)._replace(step=outcome).select(occurs)
        segments = Segments.from_coverage(rules, coverage, len(probabilities))
        has_uncertain_rules = bool((rules["probability"] < 1).any())
        return cls(
            shape, indices.repeat(outcome_counts), probabilities, segments, has_uncertain_rules
        )

    @property
    def is_stated(self) -> Bool[np.ndarray, "*shape"]:
        """Whether `set_to` covers all of each step in every outcome."""
        is_set = self.segments.sum_by_step(np.isnan(self.segments.set_to)) == 0
        mask = np.zeros(self.shape, bool)
        mask.flat[self.indices] = True
        mask.flat[self.indices[~is_set]] = False
        return mask

    def apply(self, values: np.ndarray, floor: np.ndarray | float = -np.inf) -> np.ndarray:
        """Returns the probability-weighted mean of the adjusted values.

        `values` has `shape` after any leading axes, and `floor` broadcasts to `shape`.
        """
        result = values.astype(float).reshape(
            *values.shape[: -len(self.shape)], np.prod(self.shape)
        )
        outcomes = self.segments.transform(result[..., self.indices], self._gather(floor))
        indices, starts = np.unique(self.indices, return_index=True)
        result[..., indices] = np.add.reduceat(outcomes * self.probabilities, starts, axis=-1)
        return result.reshape(values.shape)

    def list_required_levels(self, levels: Sequence[float]) -> tuple[float, ...]:
        """Returns the levels of the unadjusted quantiles that `apply_to_quantiles` takes."""
        needs_mixture = len(levels) and self.has_uncertain_rules
        return tuple(sorted({*levels, *COARSE_LEVELS})) if needs_mixture else tuple(levels)

    def apply_to_quantiles(
        self,
        quantiles: Float[np.ndarray, "*shape required_levels"],
        levels: Sequence[float],
        floor: np.ndarray | float = -np.inf,
    ) -> Float[np.ndarray, "*shape levels"]:
        """Returns the quantiles at `levels` of the mixture of each step's outcomes."""
        required_levels = self.list_required_levels(levels)
        by_level = np.moveaxis(quantiles, -1, 0)
        result = self.apply(by_level[[required_levels.index(level) for level in levels]], floor)
        result = np.moveaxis(result, 0, -1)
        if len(levels) and self.has_uncertain_rules:
            columns = [required_levels.index(level) for level in COARSE_LEVELS]
            floors = self._gather(floor)
            for outcomes in self._batch_uncertain_outcomes():
                steps = np.unravel_index(self.indices[outcomes[:, 0]], self.shape)
                unadjusted = refine_quantiles(quantiles[steps][:, columns])
                adjusted = self.segments.select_steps(outcomes.ravel()).transform(
                    unadjusted.repeat(outcomes.shape[1], axis=0).T, floors[outcomes.ravel()]
                )
                result[steps] = compute_mixture_quantiles(
                    adjusted.T.reshape(*outcomes.shape, -1), self.probabilities[outcomes], levels
                )
        return result

    def _gather(self, values: np.ndarray | float) -> Float[np.ndarray, " outcomes"]:
        return np.broadcast_to(values, self.shape).flat[self.indices]

    def _batch_uncertain_outcomes(self) -> Iterator[Int[np.ndarray, "steps outcomes"]]:
        """Yields the outcomes of the steps that have several, in batches of equal outcome count."""
        _, starts, counts = np.unique(self.indices, return_index=True, return_counts=True)
        for count in np.unique(counts[counts > 1]):
            outcomes = starts[counts == count, None] + np.arange(count)
            batch_count = -(-outcomes.size * len(_FINE_SCORES) // _MAX_CHUNK_SIZE)
            yield from np.array_split(outcomes, batch_count)


def refine_quantiles(
    quantiles: Float[np.ndarray, "*batch coarse"],
) -> Float[np.ndarray, "*batch fine"]:
    """Interpolates quantiles at `COARSE_LEVELS` to a fine grid. Integers stay integers."""
    positions = np.interp(_FINE_SCORES, _COARSE_SCORES, np.arange(len(_COARSE_SCORES)))
    lower, upper = (quantiles[..., side(positions).astype(int)] for side in (np.floor, np.ceil))
    refined = lower + (upper - lower) * (positions % 1)
    return np.where((quantiles % 1 == 0).all(axis=-1, keepdims=True), refined.round(), refined)


def compute_mixture_quantiles(
    quantiles: Float[np.ndarray, "batch outcomes fine"],
    probabilities: Float[np.ndarray, "*batch outcomes"],
    levels: Sequence[float],
) -> Float[np.ndarray, "batch levels"]:
    """Returns the quantiles of a mixture, given `refine_quantiles` of each outcome."""
    masses = np.broadcast_to(probabilities[..., None] * _FINE_MASSES, quantiles.shape)
    values, weights = (x.reshape(len(quantiles), -1) for x in (quantiles, masses))
    return np.quantile(values, levels, axis=1, weights=weights, method="inverted_cdf").T
