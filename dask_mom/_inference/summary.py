"""A fit's coefficients with their errors, as an object that prints well."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from dask_mom._inference.errors import Errors, reported
from dask_mom._schema.schema import Schema

if TYPE_CHECKING:
    import pandas as pd

_PRINTED_ROWS = 60


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """The result of ``model.summary()``.

    Attributes
    ----------
    table : pandas.DataFrame
        A row per coefficient, and per class where there are more than two, with the columns
        ``coef``, ``std_err``, ``lower``, ``upper`` and ``p_value``. With data it also has
        ``non_robust``. The errors are NaN where they would not be valid.
    level : float
        The intervals' confidence level.
    n_rows, n_set_aside : int
        The usable rows, and how many of them the fit gave no weight.
    notes : tuple of str
        Where the errors come from or why there are none, and any doubts about the fit.
    deviance, dispersion : float
        Of the rows that were kept, or estimated from the fit's sample if no data was given.
        The dispersion is Pearson's. Each is NaN for a loss that has none.
    target_set_aside : float
        For a regression, the share of the weighted total of the targets' sizes that lies in the
        rows set aside. It too is estimated if no data was given.
    covariance : pandas.DataFrame
        Of the coefficients that have errors, with the names of `table`.
    """

    title: str
    table: pd.DataFrame
    level: float
    n_rows: int
    n_set_aside: int
    notes: tuple[str, ...]
    deviance: float = np.nan
    dispersion: float = np.nan
    target_set_aside: float = np.nan
    covariance: pd.DataFrame | None = None

    def to_frame(self) -> pd.DataFrame:
        """A copy of `table`."""
        return self.table.copy()

    def __repr__(self) -> str:
        table = self._shown().rename(index=printable)
        body = table.to_string(float_format="{:.5g}".format, max_rows=_PRINTED_ROWS)
        return "\n".join([self._heading(), "", body, "", *map(printable, self.notes)])

    def _repr_html_(self) -> str:
        body = self._shown().to_html(float_format="{:.5g}".format, max_rows=_PRINTED_ROWS)
        notes = "<br>".join(map(escape, self.notes))
        return f"<p><b>{escape(self._heading())}</b></p>{body}<p>{notes}</p>"

    def _shown(self) -> pd.DataFrame:
        return self.table.dropna(axis=1, how="all")

    def _heading(self) -> str:
        share = self.n_set_aside / max(self.n_rows, 1)
        rows = f"{self.title}: {self.n_rows:,} rows, {self.n_set_aside:,} set aside ({share:.2%})"
        if self.target_set_aside > 0:
            rows += f" with {self.target_set_aside:.2%} of the target"
        figures = {"deviance": self.deviance, "dispersion": self.dispersion}
        return rows + "".join(f", {k} {v:.6g}" for k, v in figures.items() if np.isfinite(v))


def coefficient_table(
    schema: Schema, theta: np.ndarray, errors: Errors, level: float, classical: np.ndarray | None
) -> pd.DataFrame:
    import pandas as pd
    from scipy.special import stdtr, stdtrit

    coef = _in_user_units(schema, theta)
    error = np.full_like(coef, np.nan) if errors.values is None else errors.values
    degrees = errors.degrees if errors.own_degrees is None else errors.own_degrees
    margin = stdtrit(degrees, (1 + level) / 2) * error * errors.widening
    with np.errstate(all="ignore"):
        p_value = 2 * stdtr(degrees, -np.abs(coef / error / errors.widening))
    columns = {
        "coef": coef,
        "std_err": error,
        "lower": coef - margin,
        "upper": coef + margin,
        "p_value": p_value,
    }
    if classical is not None:
        columns["non_robust"] = _in_user_units(schema, classical)
    names = [schema.names[j] for j in schema.user_order] + ["intercept"] * schema.fit_intercept
    index = pd.Index(names, name="term")
    if theta.ndim > 1:
        index = pd.MultiIndex.from_product([schema.classes, names], names=["class", "term"])
    return pd.DataFrame({k: v[..., : len(names)].ravel() for k, v in columns.items()}, index=index)


def covariance_table(schema: Schema, errors: Errors, table: pd.DataFrame) -> pd.DataFrame:
    """NaN where a coefficient has no error. The levels that are not `reported` are left out."""
    import pandas as pd

    k, n_terms = schema.n_outputs, len(table) // schema.n_outputs
    shown = reported(schema)[:n_terms] & (errors.values is not None)
    own = table["std_err"][np.tile(shown, k)]
    matrix = np.full((len(own), len(own)), np.nan)
    if errors.root is not None:
        root = errors.root[(k * np.arange(shown.sum()) + np.arange(k)[:, None]).ravel()]
        root = np.where(own.notna().to_numpy()[:, None], root, np.nan)
        matrix = root @ root.T
    np.fill_diagonal(matrix, own.to_numpy() ** 2)
    return pd.DataFrame(matrix, own.index, own.index)


def _in_user_units(schema: Schema, theta: np.ndarray) -> np.ndarray:
    slopes, intercept = schema.to_user(theta)
    return np.concatenate([slopes, intercept[..., None]], axis=-1)


def printable(text: object) -> str:
    """Control characters as escapes, so that a column's name cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
