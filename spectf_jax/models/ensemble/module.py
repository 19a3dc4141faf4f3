"""SpecTF+ as a Flax module: its structure, and its part of the `Model` interface."""

from collections.abc import Mapping
from typing import Any, ClassVar

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from spectf_jax.data.dataset import Dataset
from spectf_jax.data.windows import Window, WindowShape
from spectf_jax.errors import InputError
from spectf_jax.models.ensemble import explanation
from spectf_jax.models.ensemble.base_models import (
    chronos,
    gaussian_process,
    global_quantile,
    spectral_fusion,
    statistical,
)
from spectf_jax.models.ensemble.base_models.base import BaseModel
from spectf_jax.models.ensemble.config import EnsembleConfig
from spectf_jax.models.ensemble.fitting import fit_ensemble
from spectf_jax.models.ensemble.link import LINKS
from spectf_jax.models.ensemble.model import EnsembleState, apply_transforms, predict_batch
from spectf_jax.models.ensemble.runner import EnsembleRunner
from spectf_jax.models.ensemble.stacking import normalize_weights
from spectf_jax.models.ensemble.transforms import (
    calendar,
    covariates,
    events,
    month_days,
    online_events,
    random_slopes,
    regimes,
    text_lags,
    text_residuals,
    weekdays,
)
from spectf_jax.models.ensemble.transforms.base import TargetTransform
from spectf_jax.models.interface import MIN_OBSERVATIONS, FitResult, FittedModel, Model, Output
from spectf_jax.pretrained import backbone as backbones
from spectf_jax.training.loop import TrainConfig

BASE_MODELS: dict[str, type[BaseModel]] = {
    cls.name: cls
    for cls in (
        chronos.ChronosModel,
        chronos.RecentChronosModel,
        statistical.StatisticalModel,
        global_quantile.GlobalQuantileModel,
        gaussian_process.GaussianProcessModel,
        spectral_fusion.SpectralFusionModel,
    )
}
# In order of application. The user's own come before `regimes`.
TRANSFORMS: dict[str, type[TargetTransform]] = {
    cls.name: cls
    for cls in (
        text_lags.TextLagTransform,
        covariates.CovariateEncoder,
        covariates.CovariateTransform,
        weekdays.WeekdayTransform,
        events.HolidayTransform,
        month_days.MonthDayTransform,
        calendar.CalendarTransform,  # Before the events, whose kernel would blur a single date.
        events.EventTransform,
        events.MentionTransform,
        random_slopes.RandomSlopes,
        online_events.OnlineEventUpdate,
        regimes.RegimeTransform,
        text_residuals.TextResidualRegression,
    )
}
_AUTOMATIC_EFFECTS = (covariates.CovariateEncoder.name, random_slopes.RandomSlopes.name)
_RESERVED_NAMES = {"transforms", "weights", "calibration", "backbone", *Window._fields}


class SpecTFPlus(Model):
    """The default model; see docs/spectf-plus.md.

    A fit narrows `members` and `effects` to those that it uses, and sets the fields from `link` on.

    Attributes:
        lookback: Past steps. With 0, the fit infers them.
        seasons: Steps in each seasonal cycle, shortest first. With none, the fit infers them.
        members: The base models: names in `BASE_MODELS`, or `BaseModel` objects.
        effects: The transforms: names in `TRANSFORMS`, or `TargetTransform` objects.
        backbone: The pretrained forecaster's name or directory. `none` leaves its models out.
        backbone_revision: Its exact version.
        precision: Of its matrices. `auto` is `bfloat16` where the hardware has it.
        config: The tuned numbers. A mapping overrides some of the defaults, by section.
        link: How effects act, among `LINKS`.
        category_counts: The categories of each future and then each past covariate, or 0.
        step_days: The time between two rows.
        has_many_years: Whether the data spans enough years to learn the time of year.
        has_many_series: Whether it has enough series to forecast a new one from the others.
        candidate_effects: The transforms that the data had inputs for.
    """

    lookback: int = 0
    seasons: tuple[float, ...] = ()
    members: tuple[str | BaseModel, ...] = (
        "pretrained",
        "pretrained_recent",
        "statistical",
        "learner",
        "gaussian_process",
    )
    effects: tuple[str | TargetTransform, ...] = tuple(
        x for x in TRANSFORMS if x not in _AUTOMATIC_EFFECTS
    )
    backbone: str = backbones.DEFAULT_BACKBONE
    backbone_revision: str = ""
    precision: str = "auto"
    config: EnsembleConfig = EnsembleConfig()
    link: str = "multiply"
    category_counts: tuple[int, ...] = ()
    step_days: float = 1.0
    has_many_years: bool = False
    has_many_series: bool = False
    candidate_effects: tuple[str, ...] = ()

    has_quantiles = True
    automatic_effects: ClassVar[tuple[str, ...]] = _AUTOMATIC_EFFECTS
    training: ClassVar[TrainConfig] = TrainConfig(
        learning_rate=5e-3, batch_size=256, epochs=16, patience=4, epoch_steps=128, decay=True
    )

    def __post_init__(self) -> None:
        if isinstance(self.config, Mapping):
            self.config = EnsembleConfig.from_dict(self.config)
        for field, values, allowed, interface in (
            ("members", self.members, BASE_MODELS, BaseModel),
            ("effects", self.effects, TRANSFORMS, TargetTransform),
            ("link", [self.link], LINKS, ()),
            ("precision", [self.precision], backbones.PRECISIONS, ()),
        ):
            objects = [value for value in values if isinstance(value, interface)]
            if invalid := [x for x in values if x not in objects and x not in tuple(allowed)]:
                raise InputError(f"{field} must be among {', '.join(allowed)}, not {invalid[0]!r}.")
            names = [*(x.name for x in objects), *{*allowed, *_RESERVED_NAMES}]
            if len(set(names)) < len(names) or len(set(values)) < len(values):
                raise InputError(f"Each of {field} needs a name of its own, unlike a built-in one.")
        if not self.base_models:
            raise InputError("SpecTF+ needs at least one base model in members.")
        super().__post_init__()

    @property
    def base_models(self) -> list[BaseModel]:
        """The objects of `members`."""
        models = [
            BASE_MODELS[x].from_model(self) if isinstance(x, str) else x for x in self.members
        ]
        has_backbone = self.backbone != backbones.NO_BACKBONE
        return [x for x in models if has_backbone or not isinstance(x, chronos.ChronosModel)]

    @property
    def pretrained_models(self) -> list[chronos.ChronosModel]:
        """The base models that run the backbone."""
        return [model for model in self.base_models if isinstance(model, chronos.ChronosModel)]

    @property
    def transforms(self) -> list[TargetTransform]:
        """The objects of `effects`, in order of application."""
        transforms: list[TargetTransform] = []
        for name, cls in TRANSFORMS.items():
            if cls is regimes.RegimeTransform:
                transforms += [effect for effect in self.effects if not isinstance(effect, str)]
            if name in self.effects:
                transforms.append(cls.from_model(self))
        return transforms

    @property
    def cold_start_mask(self) -> tuple[bool, ...]:
        """Which base models get extra weight in a new series."""
        return tuple(model.is_global and self.has_many_series for model in self.base_models)

    @property
    def window_shape(self) -> WindowShape:
        """The window. Its notes cover enough steps to remove their effect from the recent past."""
        text_steps = min(self.lookback, self.config.structure.text_context_length)
        return WindowShape(self.lookback, text_steps, self.horizon)

    @property
    def spectrum_steps(self) -> int:
        """The recent past and the horizon."""
        return self.config.text_lags.lag_count + self.horizon

    @property
    def min_observations(self) -> int:
        """Fewer values suffice if a global model or the Gaussian process handles a cold start."""
        if any(self.cold_start_mask):
            return 1
        if gaussian_process.GaussianProcessModel.name in self.members:
            return self.config.gaussian_process.min_observations
        return MIN_OBSERVATIONS

    @property
    def uses_events(self) -> bool:
        """Whether the fit accepted an effect of listed events."""
        return "events" in self.effects

    @nn.nowrap
    def uses_text(self, params: Any) -> bool:
        """Returns whether a transform or a base model reads the notes."""
        attends = "attention" in params.get("fusion", {}).get("correction", {})
        components = [x for x in (*self.members, *self.effects) if not isinstance(x, str)]
        has_custom = any(x.reads_embeddings or getattr(x, "reads_text", False) for x in components)
        return (
            attends or has_custom or not {"notes", "outlook", "mentions"}.isdisjoint(self.effects)
        )

    @nn.nowrap
    def describe_fit(self, params: Any, covariate_names: tuple[str, ...]) -> str:
        """Returns sentences on the weights, and on the effects that were accepted or rejected."""
        return explanation.describe_fit(self, params, covariate_names)

    @nn.nowrap
    def get_frozen_params(self) -> dict[str, Any]:
        """Returns the backbone's weights, which a saved model only refers to."""
        models = self.pretrained_models
        return {"backbone": models[0].load_backbone().params} if models else {}

    @nn.nowrap
    def fit(self, dataset: Dataset, config: TrainConfig, seed: int) -> FitResult:
        """Returns the result of `fit_ensemble`."""
        return fit_ensemble(self, dataset, config, seed)

    @nn.nowrap
    def create_runner(self, fitted: FittedModel, dataset: Dataset) -> EnsembleRunner:
        """Binds `fitted` to `dataset`, and starts to load the backbone."""
        if self.pretrained_models:
            backbones.preload_backbone(self.backbone, self.backbone_revision, self.precision)
        return EnsembleRunner(fitted, dataset)

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast and its spectra."""
        if self.is_initializing():
            for name, value in self._init_params(window, self.make_rng("params")).items():
                self.put_variable("params", name, value)
        # Where a caller closes over the parameters, JAX 0.12.2 folds them to wrong constants.
        params = jax.lax.optimization_barrier(self.variables["params"])
        state = self._build_state(params)
        return explanation.build_output(
            state, window, predict_batch(state, window), with_spectra=True
        )

    @nn.nowrap
    def _init_params(self, window: Window, key: Any) -> dict[str, Any]:
        """Returns each base model's initial parameters, equal weights and no effects."""
        weights = normalize_weights([1] * len(self.base_models))
        params: dict[str, Any] = {"weights": weights, "calibration": np.ones(2, np.float32)}
        if count := window.known.shape[-1] + (0 if window.past is None else window.past.shape[-1]):
            encoder = covariates.CovariateEncoder(
                self.category_counts or (0,) * count, self.link, self.config
            )
            params["transforms"] = {encoder.name: encoder.init_params(window.known.shape[-1])}
        params = jax.tree.map(jnp.asarray, params)
        batch = apply_transforms(self._build_state(params), window)[0]._replace(target=None)
        for model in self.base_models:
            if values := model.init_params(
                model.extract_features(model.select_inputs(batch, window)), key
            ):
                params[model.name] = jax.tree.map(jnp.asarray, values)
        return params | self.get_frozen_params()

    @nn.nowrap
    def _build_state(self, params: Any) -> EnsembleState:
        """Returns the state. Before a fit, only the transforms that have parameters apply."""
        if self.candidate_effects:
            return EnsembleState(params, self.clone(parent=None))
        effects = tuple(params.get("transforms", ()))
        levels = (
            params.get("transforms", {}).get(covariates.CovariateEncoder.name, {}).get("levels", ())
        )
        counts = self.category_counts or (0,) * len(levels)
        return EnsembleState(
            params, self.clone(parent=None, effects=effects, category_counts=counts)
        )
