"""Processes that are killed, interrupted or run concurrently."""

import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

from spectf_jax import embed
from tests import helpers


def start_python(*arguments, cwd, **variables):
    env = os.environ | {"PYTHONPATH": str(helpers.ROOT)} | variables
    command = [sys.executable, *arguments]
    return subprocess.Popen(command, cwd=cwd, env=env, stderr=subprocess.PIPE, text=True)


def start_experiment(directory, workdir, *overrides):
    flags = ["--config=configs/demo.py", "--config.model=spectf", "--config.text=none"]
    return start_python(
        "-m", "experiments.run", *flags, *overrides, f"--workdir={workdir}", cwd=directory
    )


def wait_for_path(directory, pattern, process):
    while not any(directory.glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.005)


def test_a_killed_run_resumes_to_the_same_result(tmp_path):
    seeds = "--config.seeds=0,1,2,3"
    killed_process = start_experiment(tmp_path, "killed", seeds)
    wait_for_path(tmp_path, "killed/runs/*/checkpoint/*", killed_process)
    killed_process.kill()
    killed_process.communicate()
    assert not (tmp_path / "killed/results.csv").exists()
    for name in ("killed", "uninterrupted"):
        process = start_experiment(tmp_path, name, seeds)
        assert process.communicate() and process.returncode == 0
    killed, uninterrupted = (
        pd.read_csv(tmp_path / name / "results.csv") for name in ("killed", "uninterrupted")
    )
    assert killed["mse"].tolist() == uninterrupted["mse"].tolist()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigint_ends_a_long_run(tmp_path):
    unbounded_flags = ["--config.spectf.epochs=99999999", "--config.spectf.patience=99999999"]
    # A shell's background job ignores the signal, and the child would inherit that.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    process = start_experiment(tmp_path, "out", "--config.model=naive,spectf", *unbounded_flags)
    signal.signal(signal.SIGINT, inherited)
    try:
        wait_for_path(tmp_path, "out/runs/*/result.json", process)
        process.send_signal(signal.SIGINT)
        errors = process.communicate(timeout=120)[1]
    finally:
        process.kill()
    assert process.returncode == 130
    assert "Traceback" not in errors


@pytest.fixture
def launch_hosts(encoder, tmp_path):
    """Starts the demo's SpecTF, with no dropout, on some hosts that have 2 CPU devices each."""
    flags = ["--config=configs/demo.py", "--config.model=spectf", "--noconfig.verdict"]
    flags += [f"--config.spectf.{rate}dropout=0" for rate in ("", "input_", "text_")]
    flags += [f"--config.encoder.name={encoder.name}", "--config.spectf.epochs=6"]
    flags += [
        "--config.seeds=0,1,2",
        "--config.spectf.learning_rate=1e-4",
        "--config.spectf.text_learning_rate=1e-4",
    ]
    processes = []

    def start_hosts(count, workdir):
        with socket.create_server(("127.0.0.1", 0)) as server:
            cluster_flags = [
                f"--coordinator=127.0.0.1:{server.getsockname()[1]}",
                f"--hosts={count}",
            ]
        for host in range(count):
            host_flags = [*cluster_flags, f"--host={host}"] if count > 1 else []
            processes.append(
                start_python(
                    *("-m", "experiments.run", *flags, *host_flags, f"--workdir={workdir}{host}"),
                    cwd=tmp_path,
                    JAX_PLATFORMS="cpu",
                    JAX_NUM_CPU_DEVICES="2" if count > 1 else "1",
                    SPECTF_CACHE_DIR=str(tmp_path / f"cache-{workdir}{host}"),
                    no_proxy="127.0.0.1",
                )
            )
        return processes[-count:]

    yield start_hosts
    for process in processes:
        process.kill()


@pytest.mark.slow
def test_two_hosts_resume_after_a_kill_and_match_one_host(launch_hosts, tmp_path):
    first, second = launch_hosts(2, "pair")
    wait_for_path(tmp_path, "pair0/runs/*/result.json", first)
    second.kill()
    first.communicate(timeout=200)
    assert first.returncode != 0
    for process in [*launch_hosts(2, "pair"), *launch_hosts(1, "single")]:
        errors = process.communicate(timeout=250)[1]
        assert process.returncode == 0, errors
    pair, single = (pd.read_csv(tmp_path / name / "results.csv") for name in ("pair0", "single0"))
    np.testing.assert_allclose(pair["mse"], single["mse"], rtol=1e-2)
    assert not (tmp_path / "pair1").exists()


@pytest.mark.slow
def test_sigterm_ends_a_distributed_run(launch_hosts, tmp_path):
    hosts = launch_hosts(2, "pair")
    wait_for_path(tmp_path, "cache-pair0/embeddings/*/*.index.npy", hosts[0])
    for host in hosts:
        host.terminate()
    assert [host.wait(timeout=20) for host in hosts] == [-signal.SIGTERM] * 2


def test_two_processes_share_one_cache(encoder, synthetic_dataset, tmp_path, monkeypatch):
    synthetic_dataset[1].to_csv(tmp_path / "notes.csv", index=False)
    line = ["-m", "spectf_jax", "embed", "notes.csv", "--encoder", encoder.name]
    processes = [
        start_python(*line, cwd=tmp_path, SPECTF_CACHE_DIR=str(tmp_path / "cache"))
        for _ in range(2)
    ]
    assert [process.communicate() and process.returncode for process in processes] == [0, 0]
    texts = list(synthetic_dataset[1]["text"])
    expected = embed(texts, encoder)
    monkeypatch.setenv("SPECTF_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delattr("spectf_jax.text.encoder.Encoder")
    np.testing.assert_allclose(embed(texts, encoder), expected, atol=1e-5)
