"""What transforms and base models share: their construction, and the batch that they work on."""

import dataclasses
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

from jaxtyping import Bool, Float

from spectf_jax.data.windows import AnyArray
from spectf_jax.models.ensemble.link import Link

if TYPE_CHECKING:
    from spectf_jax.models.ensemble.module import SpecTFPlus


class AdjustedBatch(NamedTuple):
    """Windows after some transforms, on the scale of `Window.history`.

    The axis `span` is the lookback followed by the horizon.

    Attributes:
        values: The context.
        observed: Where it has values.
        zero: The user's 0 on this scale.
        scale: The user's units in one unit of this scale.
        mean_difference: The mean absolute first difference of the untransformed context.
        future_covariates: Those known in advance, encoded and standardized.
        past_covariates: The others, and any other targets. NaN marks gaps.
        future_calendar: The calendar features of the horizon.
        link: Relates effects to values.
        linked_effect: The sum of the effects that `remove_effect` has removed.
        dense_effect: The part of it that is due to covariates which change at most steps.
        target: The future values during a fit, else zeros. Base models receive None.
    """

    values: Float[AnyArray, "batch lookback"]
    observed: Bool[AnyArray, "batch lookback"]
    zero: Float[AnyArray, " batch"]
    scale: Float[AnyArray, " batch"]
    mean_difference: Float[AnyArray, "batch 1"]
    future_covariates: Float[AnyArray, "batch span covariates"]
    past_covariates: Float[AnyArray, "batch lookback past_covariates"]
    future_calendar: Float[AnyArray, "batch horizon 4"]
    link: Link
    linked_effect: Float[AnyArray, "batch span"]
    dense_effect: Float[AnyArray, "batch span"]
    target: Any = None

    @property
    def horizon(self) -> int:
        """The number of future steps."""
        return self.future_calendar.shape[1]

    def remove_effect(self, effect: Float[AnyArray, "batch span"]) -> "AdjustedBatch":
        """Returns the batch without `effect`, which is on the scale of the link."""
        return self._replace(
            values=self.link.apply_effect(self.values, -effect[:, : -self.horizon]),
            target=self.link.apply_effect(self.target, -effect[:, -self.horizon :]),
            linked_effect=self.linked_effect + effect,
        )


@dataclasses.dataclass(frozen=True)
class Component:
    """A hashable part of SpecTF+. Equal components share their compiled programs."""

    #: Identifies it in `members` or `effects`, in the parameters and in a saved model.
    name: ClassVar[str]
    #: Whether it needs the projected embeddings in `Window.text`.
    reads_embeddings: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = vars(cls).get("name", cls.__name__)

    @property
    def reference(self) -> "str | Self":
        """How `members` or `effects` lists it: by name if it is built in, else as the object."""
        return self.name if type(self).__module__.startswith(__package__) else self

    @classmethod
    def from_model(cls, model: "SpecTFPlus") -> Self:
        """Returns an instance whose fields have the values of the same fields of `model`."""
        return cls(**{field.name: getattr(model, field.name) for field in dataclasses.fields(cls)})
