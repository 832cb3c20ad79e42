"""Why a refined fit should not be trusted."""

from __future__ import annotations

from dataclasses import replace

from dask_mom._solvers.problem import Fit

_TOO_MANY = 1 / 3  # of the rows set aside: near the point where the bad rows would be the bulk


def doubted(fit: Fit, n_rows: int) -> Fit:
    """`fit` with the doubts that any method can give rise to, before its own."""
    doubts = []
    if not fit.converged:
        doubts.append(
            f"The refit did not converge in {fit.n_iter} steps. Raise max_iter or tol, or add a "
            "penalty if the columns are nearly collinear."
        )
    if fit.n_set_aside > _TOO_MANY * n_rows:
        doubts.append(
            f"The fit set aside {fit.n_set_aside / n_rows:.0%} of the rows, so it may describe "
            "only a part of the table. Look at them with screen."
        )
    return replace(fit, doubts=(*doubts, *fit.doubts))
