"""Imports point one way, and the core knows nothing of River or pandas."""

import ast
from pathlib import Path

import pytest

import streamrbf

PACKAGE = Path(streamrbf.__file__).parent
LAYERS = [
    {"core", "values", "persistent", "plain"},
    {"settings", "lags", "intervals", "plants"},
    {"network"},
    {"inspection"},
    {"batch"},
    {"estimators"},
    {"process"},
    {"fleet", "backtesting", "checkpoint", "datasets"},
    {"plot", "spark"},
    {"cli", "__init__", "__main__"},
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize(
    "part", sorted({p.relative_to(PACKAGE).parts[0] for p in PACKAGE.rglob("*.py")})
)
def test_imports_point_up(part):
    name = part.removesuffix(".py")
    for path in [PACKAGE / part] if part != name else (PACKAGE / part).rglob("*.py"):
        for top, *rest in imports(path):
            if top == "streamrbf" and rest and rest[0] != name:
                assert LEVEL.get(rest[0], 0 if name == "cli" else 99) < LEVEL[name], (path, rest)
            assert name != "core" or top not in ("river", "pandas", "narwhals"), path
