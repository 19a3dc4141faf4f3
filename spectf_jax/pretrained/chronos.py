"""Chronos-2 (Ansari et al., arXiv 2510.15821), a pretrained forecaster, in Flax.

A row is one variable: a target, a past covariate or a future covariate. The rows of a group attend
to each other. NaN marks an unknown value.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any, Self

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float

from spectf_jax.compilation import run_stage
from spectf_jax.errors import InputError
from spectf_jax.pretrained.blocks import Linear, ReadTensor, cast_matrices, compute_attention
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.sharding import map_over_shards

NAME = "amazon/chronos-2"
_LEVELS = (0.01, *(step / 20 for step in range(1, 20)), 0.99)
_PATH_LEVELS = tuple(step / 10 for step in range(1, 10))
_CONSTANT_ROW_SCALE = 1e-5  # Replaces the deviation of a constant row.
_SEPARATOR_TOKEN = 1

Tokens = Float[Array, "groups rows tokens width"]
_Matrix = functools.partial(Linear, use_bias=False, transposed=True)


class PatchMap(nn.Module):
    """A two-layer map beside a linear one, from patches to tokens or back."""

    inner: int
    width: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        """Maps the last axis."""
        dense = functools.partial(Linear, transposed=True)
        inner = nn.relu(dense(self.inner, name="hidden")(x))
        return dense(self.width, name="output")(inner) + dense(self.width, name="residual")(x)


class Block(nn.Module):
    """Attention along time, attention across a group's rows, and a feed-forward map."""

    heads: int
    head_size: int
    inner: int
    epsilon: float
    rotary_base: float

    @nn.compact
    def __call__(
        self, hidden: Tokens, visible: Bool[Array, "groups rows tokens"], query_count: int = 0
    ) -> Float[Array, "groups rows query_count width"]:
        """Returns the last `query_count` tokens, by default all. The others serve only as keys."""
        groups, rows, tokens, width = hidden.shape
        query_count = query_count or tokens

        def normalize_tokens(name: str, x: Array) -> Array:
            return nn.RMSNorm(self.epsilon, name=f"{name}_norm")(x)

        def project_heads(name: str, x: Array) -> Array:
            projected = _Matrix(self.heads * self.head_size, name=name)(x)
            return projected.reshape(-1, x.shape[-2], self.heads, self.head_size)

        x = normalize_tokens("time", hidden)
        query = self._rotate_heads(project_heads("time_q", x[:, :, -query_count:]), tokens)
        key = self._rotate_heads(project_heads("time_k", x), tokens)
        attended = compute_attention(
            query, key, project_heads("time_v", x), visible.reshape(-1, 1, tokens)
        )
        hidden = hidden[:, :, -query_count:]
        hidden += _Matrix(width, name="time_o")(attended).reshape(hidden.shape)

        x = normalize_tokens("group", hidden)
        if rows == 1 or self.is_initializing():
            # A lone row attends only to itself, so the value and output maps fold into one.
            change = _Matrix(width, name="group_folded")(x)
        if rows > 1 or self.is_initializing():
            x, row_mask = (
                x.swapaxes(1, 2),
                visible[:, :, -query_count:].swapaxes(1, 2).reshape(-1, 1, rows),
            )
            attended = compute_attention(
                project_heads("group_q", x),
                project_heads("group_k", x),
                project_heads("group_v", x),
                row_mask,
            )
            change = _Matrix(width, name="group_o")(attended)
            change = change.reshape(groups, query_count, rows, width).swapaxes(1, 2)
        hidden += change

        inner = nn.relu(_Matrix(self.inner, name="up")(normalize_tokens("feed", hidden)))
        return hidden + _Matrix(width, name="down")(inner)

    def _rotate_heads(self, x: Array, tokens: int) -> Array:
        """Applies rotary position embeddings to the last tokens of a sequence of `tokens`."""
        rates = self.rotary_base ** -(np.arange(0, self.head_size, 2) / self.head_size)
        angles = np.outer(np.arange(tokens - x.shape[1], tokens), rates)[None, :, None]
        cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
        first, second = jnp.split(x, 2, axis=-1)
        return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


class Chronos2(nn.Module):
    """Maps groups of rows to quantiles of their future. The defaults are the published size.

    Attributes:
        width: Size of a token.
        inner: Size of the feed-forward layers.
        heads: Attention heads.
        head_size: Size of each.
        blocks: Transformer blocks.
        patch: Steps in a token.
        longest_past: Steps before these are ignored.
        longest_future: Steps in one pass. A longer horizon continues from nine quantile paths.
        time_scale: Steps in one unit of the time feature.
        levels: The quantile levels of the output.
        epsilon: Of the norms.
        rotary_base: Of the rotary positions.
    """

    width: int = 768
    inner: int = 3072
    heads: int = 12
    head_size: int = 64
    blocks: int = 12
    patch: int = 16
    longest_past: int = 8192
    longest_future: int = 1024
    time_scale: int = 8192
    levels: tuple[float, ...] = _LEVELS
    epsilon: float = 1e-6
    rotary_base: float = 10000.0

    @classmethod
    def from_pretrained(
        cls, name: str = NAME, revision: str | None = None, *, precision: str = "float32"
    ) -> tuple[Self, dict[str, Any]]:
        """Returns the module and its variables, from the Hugging Face Hub or a directory.

        Args:
            name: The model. The default one is identified by its files' checksums.
            revision: A Hub branch or commit.
            precision: Of the blocks' matrices: `float32`, or the less exact `bfloat16`.
        """
        source = ModelSource.from_name(name, revision or None)
        network = cls._from_config(source.read_config(), name)
        return network, {"params": _read_params(source.open_tensors(), network.blocks, precision)}

    @classmethod
    def _from_config(cls, config: dict[str, Any], name: str) -> Self:
        section = config.get("chronos_config", {})
        patch = section.get("input_patch_size")
        if not (
            config.get("architectures") == ["Chronos2Model"]
            and config.get("dense_act_fn") == "relu"
            and section.get("use_arcsinh")
            and section.get("use_reg_token")
            and patch == section.get("input_patch_stride") == section.get("output_patch_size")
        ):
            raise InputError(f"The model {name} does not have the form of Chronos-2.")
        return cls(
            width=config["d_model"],
            inner=config["d_ff"],
            heads=config["num_heads"],
            head_size=config["d_kv"],
            blocks=config["num_layers"],
            patch=patch,
            longest_past=section["context_length"],
            longest_future=section["max_output_patches"] * patch,
            time_scale=section.get("time_encoding_scale") or section["context_length"],
            levels=tuple(section["quantiles"]),
            epsilon=config["layer_norm_epsilon"],
            rotary_base=config["rope_theta"],
            parent=None,  # It may first be loaded inside another module, and outlives that call.
        )

    @nn.compact
    def __call__(
        self,
        past: Float[ArrayLike, "groups rows steps"],
        future: Float[ArrayLike, "groups rows horizon"],
    ) -> Float[Array, "groups rows horizon levels"]:
        """Forecasts every row. The quantiles may cross. A row with no past is seen by no other."""
        if self.is_initializing():
            for name, value in self._init_params(self.make_rng("params")).items():
                self.put_variable("params", name, value)
        network = self.clone(parent=None, name=None)
        return map_over_shards(
            Chronos2._forecast_shard, network, self.variables["params"], (past, future)
        )

    @nn.nowrap
    def _forecast_shard(self, params: Any, rows: tuple[Any, Any]) -> Array:
        return self.forecast_rows(params, *jax.device_put(rows))

    @nn.nowrap
    def forecast_rows(self, params: Any, past: Any, future: Any) -> Array:
        """Returns the quantiles of `__call__`.

        Past `longest_future` steps, it continues from the path of each decile, and pools the
        forecasts from those paths.
        """
        if future.shape[-1] <= self.longest_future:
            return self._run_pass(params, past, future)
        starts = range(self.longest_future, future.shape[-1], self.longest_future)
        chunks = jnp.split(future, list(starts), axis=-1)
        outputs, paths = [self._run_pass(params, past, chunks[0])], [past] * len(_PATH_LEVELS)
        for previous, chunk in itertools.pairwise(chunks):
            paths = run_stage(Chronos2._extend_paths, self, paths, previous, outputs[-1])
            forecasts = [self._run_pass(params, path, chunk) for path in paths]
            outputs.append(run_stage(Chronos2._pool_paths, self, forecasts))
        return jnp.concatenate(outputs, axis=2)

    @nn.nowrap
    def _run_pass(self, params: Any, past: Any, future: Any) -> Array:
        """Runs the blocks as separate stages, so that they share one compiled program."""
        embedding = params["embedding"], params["separator"]
        hidden, visible, *scaling = run_stage(Chronos2._encode_rows, self, embedding, past, future)
        for index in range(self.blocks - 1):
            hidden = run_stage(
                Chronos2._apply_block, self, params[f"block_{index}"], hidden, visible
            )
        head = params[f"block_{self.blocks - 1}"], params["norm"], params["head"]
        return run_stage(Chronos2._decode_rows, self, head, hidden, visible, *scaling, future)

    @nn.nowrap
    def _create_layers(self) -> dict[str, nn.Module]:
        sizes = (self.heads, self.head_size, self.inner, self.epsilon, self.rotary_base)
        return {
            "embedding": PatchMap(self.inner, self.width, parent=None),
            "block": Block(*sizes, parent=None),
            "norm": nn.RMSNorm(self.epsilon, parent=None),
            "head": PatchMap(self.inner, len(self.levels) * self.patch, parent=None),
        }

    @nn.nowrap
    def _apply_layer(self, name: str, params: Any, *inputs: Any) -> Any:
        return self._create_layers()[name].apply({"params": params}, *inputs)

    @nn.nowrap
    def _init_params(self, key: Array) -> dict[str, Any]:
        layers, hidden = self._create_layers(), jnp.zeros((1, 1, 1, self.width), jnp.float32)
        patches, visible = jnp.zeros((1, 3 * self.patch), jnp.float32), jnp.ones((1, 1, 1), bool)
        inputs: dict[str, Any] = {"embedding": (patches,), "norm": (hidden,), "head": (hidden,)}
        inputs |= {f"block_{index}": (hidden, visible) for index in range(self.blocks)}
        separator_key, *keys = jax.random.split(key, len(inputs) + 1)
        return {
            name: layers[name.partition("_")[0]].init(key, *arguments)["params"]
            for key, (name, arguments) in zip(keys, inputs.items(), strict=True)
        } | {"separator": jax.random.normal(separator_key, (self.width,), jnp.float32)}

    @nn.nowrap
    def _apply_block(self, params: Any, hidden: Array, visible: Array) -> Array:
        return self._apply_layer("block", params, hidden, visible)

    @nn.nowrap
    def _encode_rows(self, params: Any, past: Any, future: Any) -> tuple[Array, ...]:
        """Returns the tokens, which of them may be attended to, and each row's mean and scale."""
        past, future = jnp.float32(past[..., -self.longest_past :]), jnp.float32(future)
        groups, rows, horizon = future.shape
        mean, scale = _compute_mean_and_scale(past)
        before, after = -past.shape[-1] % self.patch, -horizon % self.patch
        steps = jnp.concatenate([past, future], axis=-1)
        steps = jnp.pad(steps, ((0, 0), (0, 0), (before, after)), constant_values=np.nan)
        observed = ~jnp.isnan(steps)
        values = jnp.arcsinh((jnp.where(observed, steps, mean) - mean) / scale)
        offsets = np.arange(-before - past.shape[-1], horizon + after, dtype=np.float32)
        times = jnp.broadcast_to(offsets / self.time_scale, steps.shape)
        planes = (times, values, observed.astype(jnp.float32))
        patches = [x.reshape(groups, rows, -1, self.patch) for x in planes]

        future_count = (horizon + after) // self.patch
        tokens = self._apply_layer("embedding", params[0], jnp.concatenate(patches, axis=-1))
        separator = jnp.broadcast_to(params[1], (groups, rows, 1, self.width))
        past_tokens, future_tokens = tokens[:, :, :-future_count], tokens[:, :, -future_count:]
        hidden = jnp.concatenate([past_tokens, separator, future_tokens], axis=2)
        has_value = patches[2][:, :, :-future_count].any(axis=-1)
        has_past = jnp.repeat(has_value.any(axis=-1, keepdims=True), 1 + future_count, axis=-1)
        return hidden, jnp.concatenate([has_value, has_past], axis=-1), mean, scale

    @nn.nowrap
    def _decode_rows(
        self, params: Any, hidden: Array, visible: Array, mean: Array, scale: Array, future: Any
    ) -> Array:
        """Runs the last block, which needs queries only for the future, and returns quantiles."""
        groups, rows, horizon = future.shape
        future_count = -(-horizon // self.patch)
        hidden = self._apply_layer("block", params[0], hidden, visible, future_count)
        output = self._apply_layer("head", params[2], self._apply_layer("norm", params[1], hidden))
        output = output.reshape(groups, rows, future_count, len(self.levels), self.patch)
        output = jax.lax.collapse(output.swapaxes(-1, -2), 2, 4)[:, :, :horizon]
        return jnp.sinh(output) * scale[..., None] + mean[..., None]

    @nn.nowrap
    def _extend_paths(self, paths: list[Any], future: Any, quantiles: Array) -> list[Array]:
        """Appends one decile of `quantiles` to each path, where `future` has no value."""
        weights = [np.interp(_PATH_LEVELS, self.levels, row) for row in np.eye(len(self.levels))]
        deciles = jnp.moveaxis(quantiles.sort(axis=-1) @ np.asarray(weights, np.float32), -1, 0)
        return [
            jnp.concatenate([path, jnp.where(jnp.isnan(future), decile, future)], axis=-1)
            for path, decile in zip(paths, deciles, strict=True)
        ]

    @nn.nowrap
    def _pool_paths(self, forecasts: list[Array]) -> Array:
        """Returns the quantiles of the mixture of the paths' forecasts."""
        samples = jnp.concatenate(forecasts, axis=-1)
        masses = np.outer(_compute_masses(_PATH_LEVELS), _compute_masses(self.levels)).ravel()
        order = jnp.argsort(samples, axis=-1)
        weights = jnp.asarray(masses, jnp.float32)[order]
        interpolate = jnp.vectorize(
            functools.partial(jnp.interp, np.asarray(self.levels, np.float32)),
            signature="(n),(n)->(m)",
        )
        return interpolate(
            weights.cumsum(-1) - weights / 2, jnp.take_along_axis(samples, order, -1)
        )


def _compute_masses(levels: tuple[float, ...]) -> np.ndarray:
    """Returns the probability that is nearer to each of `levels` than to any other."""
    return np.diff([0, *np.add(levels[1:], levels[:-1]) / 2, 1])


def _compute_mean_and_scale(past: Array) -> tuple[Array, Array]:
    observed = ~jnp.isnan(past)
    count = jnp.maximum(observed.sum(axis=-1, keepdims=True), 1).astype(past.dtype)
    mean = jnp.where(observed, past, 0).sum(axis=-1, keepdims=True) / count
    variance = ((jnp.where(observed, past, mean) - mean) ** 2).sum(axis=-1, keepdims=True) / count
    # The root is taken of a positive number only, so that its gradient is finite.
    std = jnp.sqrt(jnp.where(variance > 0, variance, 1))
    return mean, jnp.where(variance > 0, std, _CONSTANT_ROW_SCALE)


def _read_params(read: ReadTensor, blocks: int, precision: str) -> dict[str, Any]:
    def read_patch_map(name: str) -> dict[str, Any]:
        return {
            part: {
                "kernel": read(f"{name}.{part}_layer.weight"),
                "bias": read(f"{name}.{part}_layer.bias"),
            }
            for part in ("hidden", "output", "residual")
        }

    params = {
        "embedding": read_patch_map("input_patch_embedding"),
        "separator": read("shared.weight")[_SEPARATOR_TOKEN],
        "norm": {"scale": read("encoder.final_layer_norm.weight")},
        "head": read_patch_map("output_patch_embedding"),
    }
    for index in range(blocks):
        prefix = f"encoder.block.{index}.layer"
        params[f"block_{index}"] = _read_block_params(
            lambda name, prefix=prefix: read(f"{prefix}.{name}.weight"), precision
        )
    return params


def _read_block_params(read: Callable[..., np.ndarray], precision: str) -> dict[str, Any]:
    matrices = {"up": read("2.mlp.wi"), "down": read("2.mlp.wo")}
    for layer, kind in enumerate(("time", "group")):
        matrices |= {f"{kind}_{part}": read(f"{layer}.self_attention.{part}") for part in "qkvo"}
    matrices["group_folded"] = matrices["group_o"] @ matrices["group_v"]
    params = {name: {"kernel": x} for name, x in matrices.items()}
    for layer, kind in enumerate(("time", "group", "feed")):
        params[f"{kind}_norm"] = {"scale": read(f"{layer}.layer_norm")}
    return cast_matrices(params, precision)
