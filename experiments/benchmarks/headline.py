"""The headline timings: Energy, and the jitted function."""

import functools
import json
import shutil
import sys
import timeit

import jax
import pandas as pd

from experiments import synthetic
from experiments.benchmarks import timing
from experiments.benchmarks.context import BenchmarkContext, Measurements
from experiments.configs import energy
from experiments.data import datasets
from experiments.runner import exchange
from spectf_jax import EncoderConfig, Forecaster, SpecTF
from spectf_jax.data.step_text import list_texts
from spectf_jax.data.windows import Split
from spectf_jax.files import get_cache_directory
from spectf_jax.models.interface import find_complete_cutoffs
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text.encoder import Encoder
from spectf_jax.text.loading import get_embedding_width, load_tokenizer
from spectf_jax.training.loop import TrainConfig, init_params, train_network

_RUN_ENERGY = [sys.executable, "-m", "experiments.run", "--config=configs/energy.py"]


def time_cold_energy(context: BenchmarkContext) -> Measurements:
    """Times the 12 Energy runs with empty caches, with full caches, and cold in float32."""
    for name, precision in (("cold", "auto"), ("again", "auto"), ("float32", "float32")):
        workdir, cache = context.directory / name, context.directory / f"cache-{precision}"
        cost = timing.measure_process(
            [*_RUN_ENERGY, f"--workdir={workdir}", f"--config.encoder.precision={precision}"],
            SPECTF_CACHE_DIR=str(cache),
        )
        yield from ((f"{name}, seconds", cost.seconds), (f"{name}, peak GiB", cost.gibibytes))
        yield f"{name}, mse", pd.read_csv(workdir / "results.csv")["mse"].mean()


def time_train_step(context: BenchmarkContext) -> Measurements:
    """Times a SpecTF step on Energy at batch size 32, including each epoch's validation."""
    model, config = SpecTF(12), TrainConfig(epochs=20)
    windows = datasets.load(energy.get_config()).build_windows(model.window_shape)
    cutoffs = [
        find_complete_cutoffs(windows, split, 24) for split in (Split.TRAIN, Split.VALIDATION)
    ]
    params = init_params(model, windows.get_inputs(cutoffs[0][:1]), 0)
    run = functools.partial(
        train_network, model, params, windows, cutoffs[0], cutoffs[1], config, 0
    )
    step_count = config.epochs * -(-len(cutoffs[0]) // config.batch_size)
    yield "ms", 1e3 * timing.time_call(run, 1) / step_count


def time_embedding(context: BenchmarkContext) -> Measurements:
    """Times the loaded encoder on Energy's texts, and on short and long chunks of them."""
    energy_texts = list_texts(datasets.load(energy.get_config(), embedded=False).panel)
    words = " ".join(energy_texts).split()
    text_sets = {"Energy": energy_texts} | {
        name: [" ".join(words[start : start + size]) for start in range(0, 24_000, size)]
        for name, size in (("short", 8), ("long", 300))
    }
    config = EncoderConfig()
    source = ModelSource.from_name(config.name)
    matrix = jax.numpy.ones((2048, 2048))
    product = jax.jit(functools.partial(jax.numpy.matmul, precision="highest"))
    matmul_flops = 2 * 2048**3 / timing.time_call(lambda: product(matrix, matrix), 3)
    yield "matmul GFLOPS", matmul_flops / 1e9
    for name, texts in text_sets.items():
        first_seconds, seconds = _time_encoder(source, config, texts)
        encoded = load_tokenizer(source).encode_batch(texts)
        token_count = sum(min(len(encoding), config.max_tokens) for encoding in encoded)
        flop_count = token_count * config.blocks * 24 * get_embedding_width(source) ** 2
        measurements = {
            "tokens a text": token_count / len(texts),
            "first call, seconds": first_seconds,
        }
        measurements["compiled, seconds"] = seconds
        measurements["compiled, fraction of the matmul rate"] = flop_count / seconds / matmul_flops
        bfloat16_config = EncoderConfig(precision="bfloat16")
        measurements["bfloat16, first call, seconds"] = _time_encoder(
            source, bfloat16_config, texts
        )[0]
        if context.peer_python:
            (context.directory / "texts.json").write_text(json.dumps(texts), "utf-8")
            measurements["PyTorch seconds"] = context.time_peer(
                "embed.py", context.directory / "texts.json"
            )
            measurements["first call, times faster"] = (
                measurements["PyTorch seconds"] / first_seconds
            )
        yield from ((f"{name}, {label}", value) for label, value in measurements.items())


def _time_encoder(source: ModelSource, config: EncoderConfig, texts: list[str]) -> list[float]:
    """Times a first call, which compiles what the persistent cache lacks, and a second."""
    jax.clear_caches()
    return timeit.repeat(functools.partial(Encoder(source, config), texts), number=1, repeat=2)


def time_plus_energy(context: BenchmarkContext) -> Measurements:
    """Times a process that fits SpecTF+ to Energy and forecasts its test windows at horizon 48."""
    dataset = datasets.load(energy.get_config())
    shutil.copytree(get_cache_directory("embeddings"), context.directory / "embeddings")
    overrides = ["--config.model=spectf_plus", "--config.horizons=48", "--config.seeds=0"]
    cost = timing.measure_process(
        [*_RUN_ENERGY, *overrides, f"--workdir={context.directory}"],
        SPECTF_CACHE_DIR=str(context.directory),
    )
    yield from (("seconds", cost.seconds), ("peak GiB", cost.gibibytes))
    if context.peer_python:
        exchange.export_task(dataset, (48,), context.directory)
        peer_seconds = context.time_peer(
            "forecast.py", "chronos", context.directory, context.directory / "chronos.csv"
        )
        yield from (
            ("Chronos-2 seconds", peer_seconds),
            ("times faster", peer_seconds / cost.seconds),
        )


def time_jitted_function(context: BenchmarkContext) -> Measurements:
    """Times the pure function on 32 copies of a synthetic series, without the backbone."""
    series, notes = synthetic.generate(synthetic.Family(steps=1500), seed=1)
    for name in ("spectf", "spectf_plus"):
        model = Forecaster(12, model=name, backbone="none").fit(series, notes)
        (apply, params), inputs = model.as_jax(), model.jax_inputs()
        batch = jax.tree.map(lambda array: array.repeat(32, axis=0), inputs)
        call = functools.partial(jax.jit(apply), params, batch)
        yield f"{name}, ms", 1e3 * timing.time_call(call, 50)
