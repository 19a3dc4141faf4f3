"""Loads PyTorch models for the scripts in this directory."""

from typing import Any


def get_device() -> str:
    """Returns `cuda` if PyTorch finds a GPU, and otherwise `cpu`."""
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def load_chronos(dtype: str = "float32") -> Any:
    """Returns the Chronos-2 pipeline, with weights of `dtype` on `get_device()`."""
    from chronos import Chronos2Pipeline

    return Chronos2Pipeline.from_pretrained(
        "amazon/chronos-2", device_map=get_device(), dtype=dtype
    )
