import numpy as np
import pytest

from dask_mom._kernels.compile import strided
from dask_mom._kernels.screen import sweep


@pytest.mark.parametrize("order", ["C", "F"])
def test_the_kernel_equals_its_numpy_twin(order):
    rng = np.random.default_rng(0)
    x = np.asarray(rng.normal(size=(5001, 7)), order=order)
    shift, coef, centre = rng.normal(size=(3, 7))
    per_spread, down, up = rng.uniform(0.1, 2, (3, 7))
    gaps = x - centre
    expected = [
        (x - shift) @ coef,
        np.abs(gaps * per_spread).max(axis=1),
        np.maximum(gaps * up, -gaps * down).max(axis=1),
    ]
    found = sweep(strided(x), shift, coef, centre, per_spread, down, up)
    np.testing.assert_allclose(found, expected, atol=1e-12)
