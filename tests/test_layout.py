"""Imports point one way, kernels know nothing of River or pandas, and tools use the public API."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import streamrbf

PACKAGE = Path(streamrbf.__file__).parent
ORDER = "checks jit signals network batch tables saving estimators forecasting process fleet plants"
ORDER = [
    *ORDER.split(),
    "datasets",
    "checkpoint",
    "backtesting",
    "plot",
    "spark",
    "cli",
    "__init__",
]
PUBLIC = {*streamrbf.__all__, "backtesting", "checkpoint", "plot"}
TOOLS = {"cli": {"cli"}, "spark": {"checks", "tables"}, "backtesting": {"checks", "tables"}}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: path.stem)
def test_imports(path):
    part, tree = path.relative_to(PACKAGE).parts[0].removesuffix(".py"), ast.parse(path.read_text())
    for top, *rest in imports(tree):
        if top == "streamrbf" and rest and part in TOOLS:
            assert rest[0] in PUBLIC | TOOLS[part]
        elif top == "streamrbf" and rest:
            assert ORDER.index(rest[0]) <= ORDER.index(part)
        assert part not in ("jit", "signals") or top not in ("river", "pandas", "narwhals")
        assert top not in ("numba", "llvmlite") or part == "jit" or not rest
    if part in TOOLS:
        assert not re.findall(r"(?<!self)\._(?!replace)[a-z]\w*", path.read_text())


@pytest.mark.parametrize("name", [name for name in streamrbf.__all__ if name[0].isupper()])
def test_every_argument_is_documented(name):
    kind = getattr(streamrbf, name)
    documented = re.findall(r"^(\w+)\n    \S", inspect.getdoc(kind), re.MULTILINE)
    assert documented == list(inspect.signature(kind).parameters)
    assert ">>> " in kind.__doc__
