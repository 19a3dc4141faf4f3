"""The capabilities of the local devices, and compiler options."""

import functools
from pathlib import Path

import jax

# For CPUs. Level 1 compiles about a fifth faster than the default, to equally fast code. Vectors
# of 512 bits, where the processor has them, take 30% off the smoothers' time.
COMPILER_OPTIONS = {"xla_backend_optimization_level": 1, "xla_cpu_prefer_vector_width": 512}
_CPU_INFO = Path("/proc/cpuinfo")
_BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16"}
_MIN_BFLOAT16_CAPABILITY = 8.0  # NVIDIA's compute capability, from Ampere on.


@functools.cache
def has_bfloat16() -> bool:
    """Returns whether the default device multiplies bfloat16 matrices natively.

    CPUs are recognised on Linux only, and GPUs only if they are NVIDIA's.
    """
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        flags = _CPU_INFO.read_text("utf-8").split() if _CPU_INFO.exists() else []
        return not _BFLOAT16_CPU_FLAGS.isdisjoint(flags)
    if device.device_kind.startswith("NVIDIA"):
        return float(device.compute_capability) >= _MIN_BFLOAT16_CAPABILITY
    return device.platform == "tpu"
