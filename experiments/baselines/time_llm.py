"""Time-LLM (Jin et al., 2024): patches are reprogrammed as words for a frozen language model."""

import functools
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from experiments.baselines.transformer import Affine, Attention, standardize_history
from spectf_jax.data.windows import Window
from spectf_jax.models.interface import Output
from spectf_jax.models.spectf import layers
from spectf_jax.models.spectf.network import SeasonalPriorModel
from spectf_jax.pretrained.blocks import Network
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text.encoder import EncoderConfig
from spectf_jax.text.loading import load_network, load_tokenizer

_PATCH_LENGTH, _STRIDE = 16, 8
_LAG_COUNT = 5


class TimeLLM(SeasonalPriorModel):
    """Its only text is a prompt: a fixed description, and statistics of the window.

    Attributes:
        encoder: The frozen GPT-2.
        blocks: How many of its blocks run.
        prototypes: Learned mixtures of its word embeddings.
        patch_dim: Features of a patch.
        head_dim: Width of an attention head, and the features of the output that are read.
    """

    encoder: str = EncoderConfig.name
    blocks: int = 6
    description: str = "A time series."
    prototypes: int = 1000
    patch_dim: int = 16
    head_dim: int = 32
    heads: int = 8
    dropout: float = 0.1

    @nn.nowrap
    def get_frozen_params(self) -> dict[str, Any]:
        """Returns the language model's weights."""
        network = _load_language_model(self.encoder, self.blocks)[0]
        stages = {str(index): params for index, (_, params) in enumerate(network.stages)}
        return {"gpt2": {"words": network.tokens, "positions": network.positions, **stages}}

    @nn.compact
    def __call__(self, window: Window, *, train: bool = False) -> Output:
        """Returns the forecast of `window`."""
        frozen: Any = self.get_variable("params", "gpt2")
        word_embeddings = jnp.asarray(frozen["words"])
        values, mean, scale = standardize_history(window, self.lookback)
        padded = jnp.pad(values, ((0, 0), (0, _STRIDE)), "edge")
        starts = np.arange(0, padded.shape[1] - _PATCH_LENGTH + 1, _STRIDE)
        patches = padded[:, starts[:, None] + np.arange(_PATCH_LENGTH)]
        neighbors = jnp.concatenate([jnp.roll(patches, shift, axis=1) for shift in (1, 0, -1)], -1)
        patches = layers.apply_dropout(
            self, Affine(self.patch_dim, False)(neighbors), self.dropout, train
        )
        prototypes = Affine(self.prototypes)(word_embeddings.T).T
        attention = Attention(
            self.heads, self.heads * self.head_dim, word_embeddings.shape[1], self.dropout
        )
        hidden: Any = jnp.concatenate(
            [
                word_embeddings[self._build_prompt(values)],
                attention(patches, prototypes[None], train),
            ],
            axis=1,
        )
        hidden += frozen["positions"][None, : hidden.shape[1]]
        segment_ids = jnp.zeros(hidden.shape[:2], int)
        for index, (stage, _) in enumerate(
            _load_language_model(self.encoder, self.blocks)[0].stages
        ):
            hidden = stage.apply({"params": frozen[str(index)]}, hidden, segment_ids)
        features = hidden[:, -len(starts) :, : self.head_dim].reshape(len(values), -1)
        forecast = layers.apply_dropout(self, Affine(self.horizon)(features), self.dropout, train)
        return Output(self.mix_prior(forecast * scale + mean, window))

    @nn.nowrap
    def _build_prompt(self, values: Float[Array, "batch steps"]) -> Int[Array, "batch tokens"]:
        """Returns the prompt's token ids, from lookup tables so that it can run under `jit`."""
        tokenizer = _load_language_model(self.encoder, self.blocks)[1]

        def lookup_tokens(choices: list[str], choice: Any = None) -> Array:
            token_ids = [tokenizer.encode(text).ids for text in choices]
            space, max_length = tokenizer.encode(" ").ids, max(map(len, token_ids))
            table = jnp.array([space * (max_length - len(ids)) + ids for ids in token_ids])
            return table[jnp.zeros(len(values), int) if choice is None else choice]

        decimal_strings = [f" {index / 10:.1f}" for index in range(-99, 100)]
        segments = [
            lookup_tokens(
                [f"{self.description} Forecast {self.horizon} steps from {self.lookback}."]
            )
        ]
        for name in ("min", "max", "median"):
            statistic = jnp.round(10 * getattr(jnp, name)(values, axis=1)).clip(-99, 99)
            segments += [
                lookup_tokens([f" {name}"]),
                lookup_tokens(decimal_strings, statistic.astype(int) + 99),
            ]
        is_rising = (values[:, -1] > values[:, 0]).astype(int)
        segments.append(lookup_tokens([" trend down, lags", " trend up, lags"], is_rising))
        power = jnp.abs(layers.rfft(values)) ** 2
        lags = jnp.argsort(-layers.irfft(power + 0j, self.lookback), axis=1)[:, :_LAG_COUNT]
        segments += [
            lookup_tokens([f" {lag}" for lag in range(self.lookback)], column) for column in lags.T
        ]
        return jnp.concatenate(segments, axis=1)


@functools.lru_cache(maxsize=1)
def _load_language_model(name: str, blocks: int) -> tuple[Network, Any]:
    source = ModelSource.from_name(name)
    return load_network(source, blocks), load_tokenizer(source)


MODEL = TimeLLM
SETTINGS = {"learning_rate": 1e-4, "epochs": 10, "patience": 10}
