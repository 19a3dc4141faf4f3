"""Benchmarks. Each takes a `BenchmarkContext` and yields labelled measurements."""
