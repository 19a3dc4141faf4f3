"""Measures which model-labelled texts get the effect of the training texts of their block.

`python -m tests.text.event_pairs development` or `held_out` prints the rates and the errors, with
the default encoder. A text gets the effect if it matches a training text.
"""

import sys
from pathlib import Path

import numpy as np

from spectf_jax import embed
from spectf_jax.data.step_text import NO_TEXT
from spectf_jax.text.encoder import MULTILINGUAL
from spectf_jax.text.index import EmbeddedTexts, TextIndex, TextMatchConfig

OCCURRENCE_COUNT = 5


def read_blocks(split):
    """Returns each block of `split` as a dict from text to label."""
    _, *blocks = (Path(__file__).parent / "data/event_pairs.txt").read_text("utf-8").split("\n\n")
    blocks = blocks[["development", "held_out"].index(split) :: 2]
    return [{line[2:]: line[0] for line in block.splitlines()} for block in blocks]


def match_texts(blocks, config, encoder=MULTILINGUAL):
    """Returns the text, the label and the match result of each text that is not for training."""
    strings = [text for block in blocks for text in block]
    embeddings = embed([*strings, NO_TEXT], encoder)
    texts, results, start = EmbeddedTexts(strings, embeddings[:-1], embeddings[-1]), [], 0
    for block in blocks:
        labels, indices = np.array([*block.values()]), start + np.arange(len(block))
        references, queries = (
            texts.select_texts(indices[x]) for x in (labels == "=", labels != "=")
        )
        counts = np.full(len(references.strings), OCCURRENCE_COUNT)
        mask, _ = TextIndex.from_texts(references, counts, config)[0].find_in_distribution(queries)
        results += zip(queries.strings, labels[labels != "="], mask, strict=True)
        start += len(block)
    return results


def count_matches(results):
    """Returns the number of matches and of texts, by label."""
    masks = {x: [is_match for _, label, is_match in results if label == x] for x in "+-?"}
    return {label: (int(sum(mask)), len(mask)) for label, mask in masks.items()}


if __name__ == "__main__":
    blocks = read_blocks(sys.argv[1])
    results = match_texts(blocks, TextMatchConfig())
    for text, label, is_match in results:
        if is_match != (label == "+"):
            print(label, text)
    print("Matched:", count_matches(results))
    print(
        "With is_semantic=False:",
        count_matches(match_texts(blocks, TextMatchConfig(is_semantic=False))),
    )
