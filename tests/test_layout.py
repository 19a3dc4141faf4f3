import ast

import pytest

from tests.helpers import ROOT

LAYERS = [
    "errors",
    "devices",
    "compilation",
    "sharding",
    "files",
    "outputs",
    "hosts",
    "threads",
    "progress",
    "tables",
    "data",
    "pretrained",
    "text",
    "training",
    "models",
    "statements",
    "inference",
    "evaluation",
    "distributed",
    "forecaster",
    "report",
    "cli",
]


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    package = ROOT / "spectf_jax"
    files = [*package.glob(f"{layer}.py"), *package.glob(f"{layer}/**/*.py")]
    assert files
    allowed = {f"spectf_jax.{name}" for name in LAYERS[: LAYERS.index(layer) + 1]}
    for file in files:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                name = getattr(node, "module", node.names[0].name)
                if name.startswith(("spectf_jax", "experiments")):
                    assert ".".join(name.split(".")[:2]) in allowed, f"{file} imports {name}"
