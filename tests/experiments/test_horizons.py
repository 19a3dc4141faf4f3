import jax
import numpy as np

from experiments.runner.horizons import fit_with_shared_program
from spectf_jax import SpecTF
from spectf_jax.training.loop import TrainConfig
from spectf_jax.training.step import compile_epoch
from tests import helpers


def test_horizons_share_one_program_and_match_separate_fits():
    dataset, config = helpers.build_dataset(*helpers.generate_dataset()), TrainConfig(epochs=2)
    models = [SpecTF(horizon, dim=4, text_dim=8, prior_weight=0.5) for horizon in (6, 7, 12)]
    initial_misses = compile_epoch.cache_info().misses
    shared_fits = [
        fit_with_shared_program((6, 7, 12), model, dataset, config, 0) for model in models
    ]
    assert compile_epoch.cache_info().misses == initial_misses + 1
    for fitted in shared_fits[:2]:
        expected = fitted.model.fit(dataset, config, 0).final
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), fitted.params, expected.params
        )
