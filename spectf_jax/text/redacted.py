"""A placeholder that has the features of a text, so that a saved model need not hold the text."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np


class RedactedText(str):
    """A label with `features`: the text's embedding, status, and hashed n-grams and words."""

    features: Mapping[str, np.ndarray]

    @classmethod
    def from_features(cls, label: str, features: Mapping[str, np.ndarray]) -> Self:
        """Returns `label` with `features`, each of which has one axis."""
        text = cls(label)
        text.features = features
        return text


def serialize_texts(texts: Sequence[RedactedText]) -> str:
    """Returns one or more `texts` as a Base64-encoded NumPy archive."""
    arrays: dict[str, Any] = {"labels": np.array([str(text) for text in texts])}
    for name in texts[0].features:
        rows = [text.features[name] for text in texts]
        arrays |= {name: np.concatenate(rows), f"{name}.ends": np.cumsum([*map(len, rows)])}
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return base64.b64encode(buffer.getvalue()).decode()


def deserialize_texts(encoded: str) -> list[RedactedText]:
    """Inverts `serialize_texts`."""
    arrays = dict(np.load(io.BytesIO(base64.b64decode(encoded))))
    rows = {
        name: np.split(arrays[name], arrays[f"{name}.ends"][:-1])
        for name in arrays
        if f"{name}.ends" in arrays
    }
    return [
        RedactedText.from_features(label, {name: x[index] for name, x in rows.items()})
        for index, label in enumerate(arrays["labels"].tolist())
    ]
