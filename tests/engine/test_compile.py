"""Compiled kernels are kept on disk, but never outlive their source."""

import importlib
import sys

from dask_mom._kernels import compile

KERNEL = """
from dask_mom._kernels.compile import kernel
{}

@kernel
def {}():
    return {}
"""


def test_a_change_in_a_called_kernel_recompiles_its_caller(tmp_path, monkeypatch):
    def run_afresh():
        compile._digest.cache_clear()
        caller = importlib.import_module("calling").outer
        value = caller()
        del sys.modules["calling"], sys.modules["called"]
        return value, bool(caller.stats.cache_hits)

    (tmp_path / "calling.py").write_text(
        KERNEL.format("from called import inner", "outer", "inner()")
    )
    (tmp_path / "called.py").write_text(KERNEL.format("", "inner", 1))
    monkeypatch.syspath_prepend(tmp_path)
    assert [run_afresh(), run_afresh()] == [(1, False), (1, True)]
    (tmp_path / "called.py").write_text(KERNEL.format("", "inner", 200))
    assert run_afresh() == (200, False)
