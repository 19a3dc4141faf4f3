"""Packs several texts into each row of tokens, to minimize padding."""

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

# Attention costs grow with the row, so rows are as narrow as their longest text allows. Widths
# are powers of two because each width is compiled once.
_MIN_ROW_WIDTH = 128


class PackedBatch(NamedTuple):
    """Packed rows of tokens.

    Attributes:
        tokens: Token ids.
        positions: The index of each token in its text.
        segment_ids: Each token's index into `text_indices`, or -1 for padding.
        text_indices: The indices of the batch's texts among the caller's.
    """

    tokens: Int[np.ndarray, "rows tokens"]
    positions: Int[np.ndarray, "rows tokens"]
    segment_ids: Int[np.ndarray, "rows tokens"]
    text_indices: list[int]


def pack_texts(
    texts: Sequence[Sequence[int]], *, batch_tokens: int, device_count: int = 1
) -> Iterator[PackedBatch]:
    """Yields batches that hold each non-empty text once, by best-fit bin packing.

    Args:
        texts: Token ids of each text.
        batch_tokens: Tokens per device in a batch.
        device_count: The number of rows in a batch is a multiple of this.
    """
    pending = sorted((len(text), index) for index, text in enumerate(texts) if len(text))
    while pending:
        width = max(_MIN_ROW_WIDTH, 1 << (pending[-1][0] - 1).bit_length())
        shape = (device_count * max(1, batch_tokens // width), width)
        batch = PackedBatch(
            np.zeros(shape, np.int32), np.zeros(shape, np.int32), np.full(shape, -1, np.int32), []
        )
        for row in range(shape[0]):
            offset = 0
            while fitting_count := bisect.bisect_right(pending, (width - offset, len(texts))):
                length, index = pending.pop(fitting_count - 1)
                span = np.s_[row, offset : offset + length]
                batch.tokens[span] = texts[index]
                batch.positions[span] = np.arange(length)
                batch.segment_ids[span] = len(batch.text_indices)
                batch.text_indices.append(index)
                offset += length
        yield batch
