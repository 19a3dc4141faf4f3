"""The intermediate form that every reader produces."""

import dataclasses
import datetime
import enum
import types
from collections.abc import Mapping
from typing import Any, NamedTuple

from spectf_jax.data.temporal.expressions import Expression
from spectf_jax.data.temporal.points import Tense

SeriesFilter = Mapping[str, tuple[Any, ...]]


class Statement(NamedTuple):
    """One text, with its publication time and the ids that its table row gives."""

    text: str
    published: datetime.datetime | None = None
    ids: SeriesFilter = types.MappingProxyType({})


class Operation(enum.StrEnum):
    """What a claim's value means. Readers quote values, and the compiler does the arithmetic."""

    PERCENT_CHANGE = "percent_change"  # -20 is a fifth less.
    PERCENT_OF_NORMAL = "percent_of_normal"
    MULTIPLY = "multiply"
    ADD = "add"
    SET_TO = "set_to"
    AT_LEAST = "at_least"
    AT_MOST = "at_most"
    EXCLUDE = "exclude"  # The recorded values are wrong.
    DRIFT = "drift"  # An error that grows by the value in each `rate_unit`.


class Amount(NamedTuple):
    """An operation and its operand. `rate_unit` is the `day` of "250 a day", or `total`."""

    operation: Operation
    value: float | str = 0.0
    rate_unit: str | None = None


@dataclasses.dataclass
class Claim:
    """One asserted change, with its dates not yet resolved.

    Attributes:
        source: The sentence that states it.
        amount: The change.
        expressions: When it applies. None of them means at all times.
        antecedent: The expressions that "that day" or "then" refers to.
        tense: The tense of the clause.
        included: The ids that it applies to. A column that is absent is not restricted.
        excluded: The ids that it does not apply to.
        covariate: The covariate that it sets, or None for the target.
        probability: Its probability, if it is uncertain.
        is_sample: Whether it is one of a list of dated values, to be interpolated.
    """

    source: str
    amount: Amount
    expressions: list[Expression]
    antecedent: list[list[Expression]] = dataclasses.field(default_factory=list)
    tense: Tense = Tense.UNKNOWN
    included: SeriesFilter = dataclasses.field(default_factory=dict)
    excluded: SeriesFilter = dataclasses.field(default_factory=dict)
    covariate: str | None = None
    probability: float | None = None
    is_sample: bool = False


class UnusedSentence(NamedTuple):
    """A sentence with a date or an amount that changes nothing, and the reason."""

    source: str
    reason: str


class UnusableClaimError(ValueError):
    """A clause cannot be applied. The message is the reason that the user is given."""
