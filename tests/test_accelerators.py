"""Lowering for GPU and TPU, which needs neither. Inference is in forecaster/test_pure.py."""

import re

import jax
import numpy as np
import pytest

from spectf_jax import SpecTF
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text import encoder as encoding
from spectf_jax.text.loading import load_network
from spectf_jax.training.loop import init_params
from spectf_jax.training.step import ParamLayout, Trainer, TrainInputs, TrainState, compile_epoch
from tests import helpers
from tests.helpers import export_module


def check_train_step():
    model = SpecTF(8)
    windows = helpers.build_dataset(*helpers.generate_dataset()).build_windows(model.window_shape)
    params = init_params(model, windows.get_inputs(np.array([30])), 0)
    layout = ParamLayout.from_params(params, model.text_parameters)
    state, index = TrainState.from_weights(layout.flatten(params)), np.zeros((4, 3, 8), np.int32)
    run_epoch = compile_epoch(Trainer(model, layout, device_count=4))
    rates, seeds = dict.fromkeys(state.weights, np.float32(1)), np.uint32(index[..., :2])
    arguments = state, TrainInputs(windows, {}), index, index, rates, seeds
    reductions = re.findall(
        r"stablehlo\.all_reduce.*?\}\) : ([^\n]*)", export_module(run_epoch, *arguments), re.S
    )
    for group in ("text", "default"):
        assert any(f"{state.weights[group].size}xf32" in types for types in reductions)
    assert not any("complex" in types for types in reductions)


@pytest.mark.skipif(jax.__version_info__ < (0, 8), reason="it cannot export unmapped outputs")
def test_the_pmapped_train_step_lowers_with_no_complex_all_reduce():
    script = "from tests.test_accelerators import *; check_train_step()"
    result = helpers.run_python("-c", script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
    assert result.returncode == 0, result.stderr


def test_the_encoder_lowers(encoder):
    stages = load_network(ModelSource.from_name(encoder.name), 2).stages

    def apply_stages(hidden, segment_ids):
        for module, params in stages:
            hidden = encoding._apply_stage(module, params, hidden, segment_ids)
        return hidden

    export_module(
        apply_stages,
        np.zeros((2, 64, helpers.EMBEDDING_DIM), np.float32),
        np.zeros((2, 64), np.int32),
    )
