"""B-splines for a chunk. SciPy's take several times as long, and a twentieth of a small worker's
memory to import."""

import numpy as np

from dask_mom._kernels.compile import kernel


@kernel(reorder=False)
def spline_basis(knots: np.ndarray, degree: int, values: np.ndarray) -> np.ndarray:
    """A line for each B-spline, by the Cox-de Boor recurrence. Past the outer knots, which are
    repeated `degree` times more, each goes on along its tangent."""
    n_splines = len(knots) - degree - 1
    out, own = np.zeros((n_splines, len(values))), np.empty(degree + 1)
    for i, value in enumerate(values):
        inside, last = min(max(value, knots[0]), knots[-1]), degree
        while last < n_splines - 1 and knots[last + 1] <= inside:
            last += 1
        own[0] = 1.0
        for order in range(1, degree + 1):
            # The last step is linear in x, so `degree` times the overshoot gives the tangent.
            x = inside + degree * (value - inside) if order == degree else inside
            carried = 0.0
            for k in range(order):
                low, high = knots[last + k + 1 - order], knots[last + k + 1]
                share = own[k] / (high - low)
                own[k], carried = carried + (high - x) * share, (x - low) * share
            own[order] = carried
        for k in range(degree + 1):
            out[last - degree + k, i] = own[k]
    return out
