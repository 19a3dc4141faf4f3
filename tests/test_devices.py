from types import SimpleNamespace

import jax
import pytest

from spectf_jax import devices


@pytest.mark.parametrize(
    ("platform", "device_kind", "capabilities", "expected"),
    [
        ("cpu", "cpu", "flags : fpu avx512f avx512_bf16", True),
        ("cpu", "cpu", "flags : fpu amx_bf16 avx2", True),
        ("cpu", "cpu", "flags : fpu avx512f", False),
        ("gpu", "Tesla T4", "7.5", False),
        ("gpu", "NVIDIA GeForce RTX 2080", "7.5", False),
        ("gpu", "NVIDIA A100-SXM4-40GB", "8.0", True),
        ("gpu", "NVIDIA B200", "10.0", True),
        ("tpu", "TPU v5 lite", "", True),
    ],
)
def test_bfloat16_is_recognised(
    platform, device_kind, capabilities, expected, tmp_path, monkeypatch
):
    (tmp_path / "cpuinfo").write_text(capabilities)
    device = SimpleNamespace(
        platform=platform, device_kind=device_kind, compute_capability=capabilities
    )
    monkeypatch.setattr(devices, "_CPU_INFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(jax, "local_devices", lambda: [device])
    assert devices.has_bfloat16.__wrapped__() is expected
