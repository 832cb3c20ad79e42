"""Small data is interpreted, with the bits of compiled code; a faulty cache costs only time."""

import ast
import copy
import importlib.util
import re
import resource
import sys
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import dask_mom as mom
from dask_mom._kernels import compile, machine_code

CALLED = """
from dask_mom._kernels.compile import kernel

@kernel
def add(values):
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total
"""
CALLING = """
from called import add, kernel

@kernel
def total(values):
    return add(values)
"""
SMALL, LARGE = np.random.default_rng(0).normal(size=999), np.ones(2**16)


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives the kernel `total` as a new process has it, with a cache in `tmp_path`."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "called.py").write_text(CALLED)
    (tmp_path / "calling.py").write_text(CALLING)

    def load():
        machine_code._source_digest.cache_clear()
        for name in ("called", "calling"):
            spec = importlib.util.spec_from_file_location(name, tmp_path / f"{name}.py")
            monkeypatch.setitem(sys.modules, name, importlib.util.module_from_spec(spec))
            spec.loader.exec_module(sys.modules[name])
        return sys.modules["calling"].total

    return load


def compilations(function, *args):
    with numba.core.event.install_recorder("numba:compile") as events:
        return function(*args), len(events.buffer)


def test_small_calls_compile_only_once_they_add_up(fresh, monkeypatch):
    total = fresh()
    assert compilations(total, SMALL) == (np.cumsum(SMALL)[-1], 0)
    assert compilations(total, LARGE)[1] > 0
    assert total(np.r_[SMALL, 0 * LARGE]) != np.cumsum(SMALL)[-1]  # `add` too was vectorised
    monkeypatch.setattr(compile, "_PATIENCE", -1)
    result, n_compiled = compilations(total, SMALL)
    assert (result, n_compiled > 0) == (np.cumsum(SMALL)[-1], True)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_written_anew(fresh, tmp_path, ending):
    fresh()(LARGE)
    (file,) = tmp_path.rglob(f"*.{ending}")
    content = file.read_bytes()
    file.write_bytes(content[:200] + bytes(len(content) // 2) + content[200 + len(content) // 2 :])
    result, n_compiled = compilations(fresh(), LARGE)
    assert (result, n_compiled > 0) == (len(LARGE), True)
    assert compilations(fresh(), LARGE) == (len(LARGE), 0)


def test_a_change_in_a_called_kernel_recompiles_its_caller(fresh, tmp_path):
    fresh()(LARGE)
    (tmp_path / "called.py").write_text(CALLED.replace("0.0", "200.0"))
    assert fresh()(LARGE) == len(LARGE) + 200


def test_a_full_cache(fresh, tmp_path):
    total, limits = fresh(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))  # an index fits, but no code
    try:
        result = total(LARGE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (result, list(tmp_path.rglob("*.nbc"))) == (len(LARGE), [])
    assert fresh()(LARGE) == len(LARGE)


def test_no_folder_for_a_cache(fresh, tmp_path, monkeypatch):
    for name in ("cache", "__pycache__"):
        (tmp_path / name).touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert (fresh()(LARGE), list(tmp_path.rglob("*.nbc"))) == (len(LARGE), [])


def test_no_kernel_uses_what_python_and_numba_round_differently():
    """These differ in about one value of a thousand, which a comparison of results would miss."""
    for file in Path(compile.__file__).parent.glob("*.py"):
        for node in ast.parse(file.read_text("utf-8")).body:
            if any("kernel" in ast.unparse(each) for each in getattr(node, "decorator_list", ())):
                body = node.body[ast.get_docstring(node) is not None :]
                code = "\n".join(map(ast.unparse, body))
                assert not re.search(r"\*\* 2\b|np\.(exp|log|tanh|power|dot)| @ ", code), node.name


@pytest.fixture
def both_ways(monkeypatch):
    """The first small calls of each kernel run in the interpreter too, and must agree."""
    calls = {}

    def run_small(runner, args):
        name = runner.function.__name__
        calls[name] = calls.get(name, 0) + 1
        if calls[name] > 3:
            return runner.code(reorder=False)(*args)
        own = copy.deepcopy(args)
        wanted, found = runner.interpret(own), runner.code(reorder=False)(*args)
        np.testing.assert_equal((found, args), (wanted, own), err_msg=name)
        return found

    monkeypatch.setattr(compile._Runner, "run_small", run_small)
    return calls


@pytest.mark.parametrize("layout", ["frame", "rows", "float32"])
def test_the_interpreter_gives_the_bits_of_compiled_code(both_ways, layout):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 9))
    y = X[:, 0] + rng.normal(size=200)
    X[3, 1] = y[5] = 1e4
    X = {
        "frame": pd.DataFrame(X).add_prefix("x").assign(shop=["a", "b"] * 100),
        "rows": X,
        "float32": np.asfortranarray(X, np.float32),
    }[layout]
    jobs = [
        (mom.MOMRegressor(), y),
        (mom.MOMRegressor(n_blocks=5), y),
        (mom.MOMLasso(alpha=0.1), y),
        (mom.MOMClassifier(), y > 0),
        (mom.MOMOutlierDetector(), None),
    ]
    for model, target in jobs:
        both_ways.clear()
        model.fit(X, target).screen(X, target)
        assert both_ways
