import dataclasses
import logging
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spectf_jax import EncoderConfig, InputError, embed
from spectf_jax.pretrained.hub import ModelSource
from spectf_jax.text.encoder import Encoder
from spectf_jax.text.packing import pack_texts
from tests.helpers import run_python

PRETRAINED = {
    "gpt2_6": EncoderConfig(),
    "gpt2_12": EncoderConfig(blocks=12),
    "bert_12": EncoderConfig("google-bert/bert-base-uncased", blocks=12),
    "minilm_6": EncoderConfig("sentence-transformers/all-MiniLM-L6-v2"),
}


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SPECTF_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("key", PRETRAINED)
def test_matches_pytorch_regardless_of_packing(key, parity_dir):
    reference, config = np.load(parity_dir / "encoders.npz"), PRETRAINED[key]
    texts = [str(text) for text in reference["texts"]]
    encode = Encoder(ModelSource.from_name(config.name), config)
    np.testing.assert_allclose(encode(texts).vectors, reference[key], atol=1e-3)
    shortest = min(range(len(texts)), key=lambda index: len(texts[index]) or 999)
    packed_vector = encode(["Prices rose. " * 5, texts[shortest], "x"]).vectors[1]
    np.testing.assert_allclose(packed_vector, reference[key][shortest], atol=1e-3)


def test_bfloat16_stays_close(parity_dir):
    reference, config = np.load(parity_dir / "encoders.npz"), EncoderConfig(precision="bfloat16")
    actual = Encoder(ModelSource.from_name(config.name), config)(
        reference["texts"].tolist()
    ).vectors
    std = reference["gpt2_6"].var(axis=0).mean() ** 0.5
    assert 0 < np.std(actual - reference["gpt2_6"]) < 0.02 * std


def test_a_second_run_loads_nothing_and_a_new_note_embeds_alone(encoder, empty_cache, monkeypatch):
    first = embed(["rain", "sun", "rain"], encoder)
    np.testing.assert_array_equal(first[0], first[2])
    with monkeypatch.context() as patch:
        patch.delattr(ModelSource, "fetch_file")
        np.testing.assert_array_equal(embed(["sun", "rain"], encoder), first[[1, 0]])
    embedded_texts, original = [], Encoder.__call__
    monkeypatch.setattr(
        Encoder, "__call__", lambda s, t, a: embedded_texts.extend(t) or original(s, t, a)
    )
    embed(["sun", "snow", "rain"], encoder)
    assert embedded_texts == ["snow"]


@pytest.mark.parametrize("change", [{"blocks": 1}, {"max_tokens": 2}, {"precision": "bfloat16"}])
def test_the_store_is_keyed_by_what_changes_an_embedding(encoder, change):
    text = ["The cafe repainted its sign."]
    assert not np.allclose(
        embed(text, encoder), embed(text, dataclasses.replace(encoder, **change))
    )


def test_x64_changes_no_embedding(encoder, request):
    encode = Encoder(ModelSource.from_name(encoder.name), encoder)
    expected = encode(["rain", "sun and wind"]).vectors
    request.getfixturevalue("x64")
    np.testing.assert_allclose(encode(["rain", "sun and wind"]).vectors, expected, atol=1e-5)


def test_truncated_texts_are_counted_also_from_the_cache(encoder, caplog):
    for _ in range(2):
        caplog.clear()
        with caplog.at_level(logging.WARNING):
            embed(["word " * 500, "short", ""], encoder)
        assert "1 truncated at the token limit" in caplog.text


@pytest.mark.parametrize("kind", ["vectors", "index"])
@pytest.mark.parametrize("damage", [lambda data: data[:-9], lambda data: data[:-3] + b"\1\2\0"])
def test_a_damaged_shard_is_rebuilt(encoder, empty_cache, kind, damage):
    expected = embed(["rain", "sun"], encoder)
    (shard,) = empty_cache.rglob(f"*.{kind}.npy")
    shard.write_bytes(damage(shard.read_bytes()))
    np.testing.assert_allclose(embed(["rain", "sun"], encoder), expected, atol=1e-6)


def test_a_writer_killed_within_a_shard_leaves_nothing_that_is_read(encoder, empty_cache):
    script = f"""
import os, numpy, spectf_jax
save = numpy.save
numpy.save = lambda path, array: os._exit(9) if array.dtype.names else save(path, 0 * array)
spectf_jax.embed(["rain"], spectf_jax.EncoderConfig({encoder.name!r}))
"""
    assert run_python("-c", script).returncode == 9
    assert len(list(empty_cache.rglob("*.vectors.npy"))) == 1
    assert embed(["rain"], encoder).any()


def test_a_cached_hub_model_needs_no_network(encoder, tmp_path):
    model = tmp_path / "hub/models--someone--tiny"
    shutil.copytree(encoder.name, model / "snapshots" / ("a" * 40))
    (model / "snapshots" / ("a" * 40) / "tokenizer_config.json").write_text("{}")
    (model / "refs").mkdir()
    (model / "refs/main").write_text("a" * 40)
    script = """
import socket, sys, spectf_jax
socket.socket.connect = socket.getaddrinfo = lambda *_, **__: sys.exit("asked for the network")
assert spectf_jax.embed(["rain"], spectf_jax.EncoderConfig("someone/tiny")).any()
"""
    result = run_python("-c", script, HF_HUB_CACHE=str(tmp_path / "hub"))
    assert result.returncode == 0, result.stderr


def test_four_devices_give_the_same_embeddings(encoder, tmp_path):
    texts = [f"The cafe had {n} audits. " * (n % 7 + 1) for n in range(90)]
    call = f"s.embed({texts}, s.EncoderConfig({encoder.name!r}))"
    script = f"import numpy, spectf_jax as s; numpy.save({str(tmp_path / 'four')!r}, {call})"
    result = run_python(
        "-c", script, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4", SPECTF_CACHE_DIR=str(tmp_path)
    )
    assert result.returncode == 0, result.stderr
    np.testing.assert_allclose(np.load(tmp_path / "four.npy"), embed(texts, encoder), atol=1e-5)


def test_an_unusable_encoder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"has no config\.json"):
        embed(["x"], EncoderConfig(str(tmp_path)))
    (tmp_path / "config.json").write_text('{"model_type": "llama"}')
    with pytest.raises(InputError, match="supported types are gpt2, bert"):
        embed(["x"], EncoderConfig(str(tmp_path)))
    with pytest.raises(InputError, match="is not a directory"):
        embed(["x"], EncoderConfig(str(tmp_path / "moved")))


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(0, 300), max_size=60), st.integers(1, 3))
def test_packing_holds_each_text_once_and_in_order(lengths, device_count):
    texts = [list(range(n, n + length)) for n, length in enumerate(lengths)]
    actual = {}
    for batch in pack_texts(texts, batch_tokens=512, device_count=device_count):
        assert len(batch.tokens) % device_count == 0
        for segment_id, index in enumerate(batch.text_indices):
            assert index not in actual
            actual[index] = batch.tokens[batch.segment_ids == segment_id].tolist()
            assert batch.positions[batch.segment_ids == segment_id].tolist() == list(
                range(lengths[index])
            )
    assert actual == {index: text for index, text in enumerate(texts) if text}


def test_packing_needs_little_padding():
    lengths = np.random.default_rng(0).integers(5, 200, 2000)
    capacity = sum(b.tokens.size for b in pack_texts([[1] * n for n in lengths], batch_tokens=1024))
    assert lengths.sum() / capacity > 0.97
