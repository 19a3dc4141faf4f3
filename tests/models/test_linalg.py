import jax
import jax.numpy as jnp
import numpy as np

from spectf_jax.models.linalg import map_factorization


def test_cpu_program_calls_lapack_on_one_matrix_at_a_time():
    roots = np.tril(np.random.default_rng(0).normal(0, 0.1, (16, 5, 5)), -1) + np.eye(5)
    grams = np.float32(roots @ roots.swapaxes(1, 2))
    factorize = jax.jit(lambda x: map_factorization(jnp.linalg.cholesky, x))
    program = factorize.trace(grams).lower(lowering_platforms=("cpu",)).as_text()
    [call] = [line for line in program.splitlines() if "@lapack_spotrf" in line]
    assert "(tensor<5x5xf32>)" in call
    np.testing.assert_allclose(factorize(grams), roots, atol=1e-5)
