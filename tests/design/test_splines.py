import numpy as np
import pytest
from scipy.interpolate import BSpline

from dask_mom._design.bases import Spline


@pytest.mark.parametrize("degree", [1, 2, 3, 5])
@pytest.mark.parametrize("knots", [[0.0, 1.0], [-3.0, -1.0, 0.5, 0.6, 4.0]])
def test_the_basis_is_scipy_s_and_goes_on_along_its_tangents(degree, knots):
    knots, basis = np.array(knots), Spline(degree=degree)
    values = np.r_[knots, np.random.default_rng(0).uniform(-6, 6, 500)]
    twin = BSpline(np.pad(knots, degree, "edge"), np.eye(basis.width(knots) + 1)[:, 1:], degree)
    inside = values.clip(knots[0], knots[-1])
    expected = twin(inside) + twin(inside, nu=1) * (values - inside)[:, None]
    np.testing.assert_allclose(basis.columns(knots, values), expected, atol=1e-12)
