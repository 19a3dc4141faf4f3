"""The call signature of every model, and its default fit and batch loop."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeVar

import flax.linen as nn
import jax
import numpy as np
from jaxtyping import Bool, Complex, Float, Int

from spectf_jax.compilation import run_stage
from spectf_jax.data.dataset import Dataset
from spectf_jax.data.scaling import Scaling
from spectf_jax.data.step_text import Projection
from spectf_jax.data.windows import AnyArray, Split, Window, Windows, WindowShape
from spectf_jax.errors import InputError
from spectf_jax.models.ablation import Ablation, apply_ablations, list_note_ablations
from spectf_jax.models.batches import map_batches
from spectf_jax.models.distribution import Distribution
from spectf_jax.training.loop import TrainConfig, init_params, subsample, train_network

MIN_OBSERVATIONS = 8
_CALIBRATION_WINDOW_COUNT = 2048


class Output(NamedTuple):
    """A forecast on the scale of the history. Unused fields cost nothing under `jit`.

    Attributes:
        forecast: The mean of the future values.
        attention: The weight of each recent step's notes at each frequency.
        before: The embedded spectrum of the history, before fusion.
        after: The same after fusion.
        quantiles: At `distribution.LEVELS`, calibrated, if the model `has_quantiles`.
        is_zero: The steps that are exactly 0 in the user's units.
    """

    forecast: Float[AnyArray, "batch horizon"]
    attention: Float[AnyArray, "batch freq steps"] | None = None
    before: Complex[AnyArray, "batch freq dim"] | None = None
    after: Complex[AnyArray, "batch fused dim"] | None = None
    quantiles: Float[AnyArray, "batch horizon levels"] | None = None
    is_zero: Bool[AnyArray, "batch horizon"] | None = None


class BatchRunner(Protocol):
    """A fitted model bound to a data set."""

    def build_batch(self, cutoffs: np.ndarray) -> Window:
        """Returns the windows whose last past rows are `cutoffs`."""

    def run_batch(
        self, params: Any, window: Window, cutoffs: np.ndarray, is_edited: bool, with_spectra: bool
    ) -> Output:
        """Returns the forecast of `window`, whose rows after `len(cutoffs)` are padding."""

    def list_ablations(self, cutoff: int) -> list[Ablation]:
        """Returns the causes that may move the forecast from `cutoff`."""

    def rank_ablations(self, ablations: list[Ablation]) -> list[Ablation] | None:
        """Returns `ablations` by decreasing effect, if there is a cheap estimate of that."""

    def find_unused_texts(self, cutoffs: np.ndarray) -> list[str]:
        """Returns the texts near `cutoffs` that are ignored as out of distribution."""


class Model(nn.Module):
    """A forecaster of one variable. Its fields are its config, and are saved with its weights."""

    horizon: int
    lookback: int = 24

    #: Top-level parameters that train at the text learning rate.
    text_parameters: ClassVar[tuple[str, ...]] = ()
    #: The default training settings.
    training: ClassVar[TrainConfig] = TrainConfig()
    #: Whether its output has calibrated quantiles.
    has_quantiles: ClassVar[bool] = False

    @property
    def window_shape(self) -> WindowShape:
        """The shape of the window that the model takes."""
        return WindowShape(self.lookback, self.lookback, self.horizon)

    @property
    def spectrum_steps(self) -> int:
        """The length of the signal whose spectra are in `Output`."""
        return self.lookback

    @property
    def min_observations(self) -> int:
        """A window with fewer values repeats its last value."""
        return MIN_OBSERVATIONS

    @property
    def uses_events(self) -> bool:
        """Whether a table of events can change a forecast."""
        return False

    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast. With `train`, dropout uses the `dropout` stream."""
        raise NotImplementedError

    @nn.nowrap
    def get_frozen_params(self) -> dict[str, Any]:
        """Returns the top-level parameters that training does not change."""
        return {}

    @nn.nowrap
    def uses_text(self, params: Any) -> bool:
        """Returns whether notes can change a forecast with `params`."""
        return any(name in params for name in self.text_parameters)

    @nn.nowrap
    def describe_fit(self, params: Any, covariate_names: tuple[str, ...]) -> str:
        """Returns sentences on what the model reads."""
        notes = " and their notes" if self.uses_text(params) else ""
        return f"{type(self).__name__} reads the last {self.lookback} steps{notes}."

    @nn.nowrap
    def fit(self, dataset: Dataset, config: TrainConfig, seed: int) -> "FitResult":
        """Trains with early stopping on the validation rows. Test rows are never read."""
        windows = dataset.build_windows(self.window_shape)
        training = find_complete_cutoffs(windows, Split.TRAIN, self.lookback)
        validation = find_complete_cutoffs(windows, Split.VALIDATION, self.lookback)
        params = init_params(self, windows.get_inputs(training[:1]), seed)
        if params:
            params = train_network(self, params, windows, training, validation, config, seed).params
        fitted = FittedModel(self, params, dataset.scaling)
        cutoffs = windows.find_cutoffs(Split.VALIDATION, MIN_OBSERVATIONS, target_count=1)
        return FitResult(fitted, fitted, subsample(cutoffs, _CALIBRATION_WINDOW_COUNT))

    @nn.nowrap
    def create_runner(self, fitted: "FittedModel", dataset: Dataset) -> BatchRunner:
        """Binds `fitted`, whose model this is, to `dataset`."""
        return _NetworkRunner(fitted, dataset, dataset.build_windows(self.window_shape))


ModelT = TypeVar("ModelT", bound=Model, covariant=True)


@dataclasses.dataclass(frozen=True, eq=False)
class FittedModel(Generic[ModelT]):
    """A model with everything that its fit learned.

    Attributes:
        model: The config.
        params: The argument of the pure function, without any pretrained weights.
        scaling: Of the training rows.
        projection: Reduces the embeddings of notes.
        host_state: Arrays that turn texts and dates into a window's features, by transform.
    """

    model: ModelT
    params: Any
    scaling: Scaling
    projection: Projection | None = None
    host_state: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def replace(self, **changes: Any) -> Self:
        """Returns a copy with `changes`."""
        return dataclasses.replace(self, **changes)

    def get_runner(self, dataset: Dataset) -> BatchRunner:
        """Returns the runner for `dataset`, which caches the latest one."""
        return dataset.get_cached(self, lambda: self.model.create_runner(self, dataset))

    def map_outputs(
        self,
        dataset: Dataset,
        cutoffs: Int[np.ndarray, " windows"],
        postprocess: Callable[[np.ndarray, Window, Output], Any],
        *,
        ablations: Sequence[Ablation] = (),
        with_spectra: bool = False,
    ) -> Any:
        """Runs the model in batches, and concatenates the results of `postprocess`.

        Args:
            dataset: The source of the windows.
            cutoffs: Their last past rows.
            postprocess: Takes a batch's indices into `cutoffs`, its window and its output.
            ablations: If given, one edit for each of `cutoffs`.
            with_spectra: Whether to compute the attention and the spectra.
        """
        params, runner = jax.device_put(self.params), self.get_runner(dataset)

        def run_batch(indices: np.ndarray) -> Any:
            window = runner.build_batch(cutoffs[indices])
            if ablations:
                apply_ablations(window, [ablations[index] for index in indices])
            unpadded = cutoffs[np.unique(indices)]
            output = runner.run_batch(params, window, unpadded, bool(ablations), with_spectra)
            return postprocess(indices, window, jax.device_get(output))

        return map_batches(run_batch, np.arange(len(cutoffs)))

    def predict_scaled(
        self, dataset: Dataset, cutoffs: Int[np.ndarray, " windows"]
    ) -> Float[np.ndarray, "windows horizon"]:
        """Returns the model's mean from each of `cutoffs`, on the scale of the training rows."""

        def rescale_output(indices: np.ndarray, window: Window, output: Output) -> np.ndarray:
            series = dataset.panel.series[cutoffs[indices], None]
            center, scale = (x[series] for x in dataset.scaling)
            factor, offset = window.spread[:, None] / scale, window.center[:, None] - center
            return np.asarray(output.forecast * factor + offset / scale, np.float32)

        return self.map_outputs(dataset, cutoffs, rescale_output)


class FitResult(NamedTuple):
    """The result of `Model.fit`.

    Attributes:
        final: The model to forecast with.
        held_out: The model before any refit on the validation rows.
        validation_cutoffs: The windows on which to measure its errors.
        validation_forecast: Its forecast there in the user's units, if the fit has computed it.
    """

    final: FittedModel
    held_out: FittedModel
    validation_cutoffs: Int[np.ndarray, " windows"]
    validation_forecast: Distribution | None = None


class _NetworkRunner(NamedTuple):
    """The `BatchRunner` of a plain network."""

    fitted: FittedModel
    dataset: Dataset
    windows: Windows

    def build_batch(self, cutoffs: np.ndarray) -> Window:
        return self.windows.get_inputs(cutoffs)

    def run_batch(
        self, params: Any, window: Window, cutoffs: np.ndarray, is_edited: bool, with_spectra: bool
    ) -> Output:
        return run_stage(_run_network, (self.fitted.model, with_spectra), params, window)

    def list_ablations(self, cutoff: int) -> list[Ablation]:
        window, model = self.build_batch(np.array([cutoff])), self.fitted.model
        if not model.uses_text(self.fitted.params):
            return []
        return list(list_note_ablations(self.dataset, cutoff, window, model.lookback, None))

    def rank_ablations(self, ablations: list[Ablation]) -> None:
        return None

    def find_unused_texts(self, cutoffs: np.ndarray) -> list[str]:
        return []


def apply_network(network: nn.Module, params: Any, inputs: Any) -> Any:
    """Returns the output of `network`, at full float32 precision on any device."""
    with jax.default_matmul_precision("highest"):
        return network.apply({"params": params}, inputs)


def _run_network(static: tuple[nn.Module, bool], params: Any, window: Window) -> Output:
    network, with_spectra = static
    output = apply_network(network, params, window)
    return output if with_spectra else output._replace(attention=None, before=None, after=None)


def find_complete_cutoffs(windows: Windows, split: Split, history: int) -> np.ndarray:
    """Returns the cutoffs whose targets are all observed and in `split`, or raises `InputError`."""
    horizon = windows.shape.horizon
    cutoffs = windows.find_cutoffs(split, history, target_count=horizon)
    if not cutoffs.size:
        rows = np.bincount(
            windows.series[(windows.splits == split) & windows.observed], minlength=1
        )
        raise InputError(
            f"The series is too short for the window: its {split.name.lower()} split has "
            f"{rows.max()} values, and a window needs {horizon} in a row after {history} steps."
        )
    return cutoffs
