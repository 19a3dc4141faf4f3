import numpy as np
import pytest

from spectf_jax.text import ngrams
from spectf_jax.text.index import EmbeddedTexts, TextIndex, TextMatchConfig

REFERENCE_TEXTS = [
    "Cup final at the arena",
    "Jazz night at the arena",
    "Farmers' market",
    "추석 연휴",
]
QUERY_TEXTS = [
    "CUP  FINAL at the arena",
    "Cup semi-final at the arena",
    "추석",
    "Happy birthday, Susan!",
    "",
]
CONFIG = TextMatchConfig()


def test_ngrams_ignore_case_and_spacing():
    assert ngrams.extract_word_ngrams("Prices  RISE, again") == {
        *("prices", "rise", "again", "prices rise", "rise again")
    }
    assert (
        ngrams.extract_char_ngrams("Ab\n C")
        == ngrams.extract_char_ngrams("ab c")
        >= {" ab", "ab c", "b c "}
    )


@pytest.mark.parametrize("name", ["char_ngrams", "word_ngrams"])
def test_similarity_is_the_cosine_of_tf_idf_vectors(name):
    ngram_sets = [
        getattr(ngrams, f"extract_{name}")(text) for text in REFERENCE_TEXTS + QUERY_TEXTS
    ]
    incidence = np.array(
        [[ngram in row for ngram in sorted(set().union(*ngram_sets))] for row in ngram_sets]
    )
    vectors = incidence * (
        1 + np.log((len(REFERENCE_TEXTS) + 1) / (incidence[: len(REFERENCE_TEXTS)].sum(axis=0) + 1))
    )
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-9)
    index = TextIndex.from_texts(
        EmbeddedTexts.from_strings(REFERENCE_TEXTS), np.full(4, 3), CONFIG
    )[0]
    actual = getattr(index.compute_similarities(EmbeddedTexts.from_strings(QUERY_TEXTS)), name)
    expected = vectors[len(REFERENCE_TEXTS) :] @ vectors[: len(REFERENCE_TEXTS)].T
    np.testing.assert_allclose(actual, expected, atol=0.02)  # Hashes may collide.


def test_embedding_similarity_ignores_a_common_offset():
    directions = np.eye(5, dtype=np.float32)
    index, similarities = TextIndex.from_texts(
        EmbeddedTexts(REFERENCE_TEXTS, 100 + directions[:4], 100 + directions[4]),
        np.ones(4, int),
        CONFIG,
    )
    np.testing.assert_allclose(similarities.embedding, 1.25 * np.eye(4) - 0.25, atol=2e-3)
    synonym = EmbeddedTexts(["Voetbal"], 100 + directions[:1], 100 + directions[4])
    assert index.compute_similarities(synonym).combined.argmax() == 0


def test_only_a_text_similar_to_a_reference_text_is_in_distribution():
    index = TextIndex(
        TextIndex.from_texts(EmbeddedTexts.from_strings(REFERENCE_TEXTS), np.full(4, 3), CONFIG)[
            0
        ].arrays,
        CONFIG,
    )
    in_distribution_mask, _ = index.find_in_distribution(EmbeddedTexts.from_strings(QUERY_TEXTS))
    assert in_distribution_mask[[0, 1, 3, 4]].tolist() == [True, True, False, False]


def test_unique_reference_texts_lower_the_similarity_threshold():
    texts = [f"Report {n} on {topic}" for n, topic in enumerate(["oil", "gas", "coal", "wind"])]
    index = TextIndex.from_texts(EmbeddedTexts.from_strings(texts), np.ones(4, int), CONFIG)[0]
    in_distribution_mask, _ = index.find_in_distribution(
        EmbeddedTexts.from_strings(["Report 9 on tin", QUERY_TEXTS[3]])
    )
    assert in_distribution_mask.tolist() == [True, False]


def test_the_index_stores_no_strings():
    arrays = TextIndex.from_texts(
        EmbeddedTexts.from_strings(REFERENCE_TEXTS), np.ones(4, int), CONFIG
    )[0].arrays
    assert {array.dtype.kind for array in arrays.values()} == {"i", "f"}


@pytest.mark.parametrize(
    ("reference", "expected"),
    [
        ("Concert at the arena", [True, False, False]),
        ("Concert at the arena cancelled", [False, True, False]),
        ("Competitor's concert at the arena", [False, False, True]),
    ],
)
def test_a_match_needs_the_status_of_the_reference_text(reference, expected):
    references = EmbeddedTexts.from_strings([reference])
    queries = EmbeddedTexts.from_strings(
        [
            "Concert at the arena today",
            "Concert at the arena is cancelled",
            "A competitor's concert at the arena",
        ]
    )
    index, _ = TextIndex.from_texts(references, np.full(1, 3), CONFIG)
    assert index.find_in_distribution(queries)[0].tolist() == expected


def test_a_paraphrase_is_replaced_by_its_reference_text():
    directions = np.eye(6, dtype=np.float32)
    references = EmbeddedTexts(REFERENCE_TEXTS, directions[:4], directions[4])
    index, reference_similarities = TextIndex.from_texts(references, np.full(4, 3), CONFIG)
    embeddings = directions[[2, 2, 2]] + directions[5] * np.float32([[1], [1], [3]])
    queries = EmbeddedTexts(
        ["Bauernmarkt", "Kein Bauernmarkt", "Flohzirkus"], embeddings, directions[4]
    )
    similarities, resolved = index.resolve_paraphrases(queries)
    np.testing.assert_allclose(
        similarities.combined[0], reference_similarities.combined[2], atol=2e-3
    )
    np.testing.assert_allclose(resolved, [directions[2], *embeddings[1:]], atol=2e-3)
