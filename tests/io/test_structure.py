"""The readers and the engine have no import circles, not even inside functions."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import dask_mom


def imported(file):
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file.name} has a relative import"
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ["_io", "_engine"])
def test_no_import_circles(package):
    root = Path(dask_mom.__file__).parents[1]
    graph = {
        ".".join(file.relative_to(root).with_suffix("").parts): set(imported(file))
        for file in (root / "dask_mom" / package).rglob("*.py")
    }
    assert any(graph.keys() & names for names in graph.values())
    TopologicalSorter(graph).prepare()  # raises an error that names the circle
