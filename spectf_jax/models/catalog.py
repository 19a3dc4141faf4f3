"""The library's models, by the names that users give."""

from spectf_jax.models.ensemble.module import SpecTFPlus
from spectf_jax.models.interface import Model
from spectf_jax.models.spectf.network import SpecTF

MODELS: dict[str, type[Model]] = {"spectf": SpecTF, "spectf_plus": SpecTFPlus}
