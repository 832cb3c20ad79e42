"""A fit's coefficients with their errors, as an object that prints well."""

from __future__ import annotations

from dataclasses import dataclass
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from dask_mom._inference.sandwich import Errors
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
        Of the rows that are not wrong, or estimated from the fit's sample if no data was given.
        The dispersion is Pearson's. Each is NaN for a loss that has none.
    """

    title: str
    table: pd.DataFrame
    level: float
    n_rows: int
    n_set_aside: int
    notes: tuple[str, ...]
    deviance: float = np.nan
    dispersion: float = np.nan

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
        figures = {"deviance": self.deviance, "dispersion": self.dispersion}
        return rows + "".join(f", {k} {v:.6g}" for k, v in figures.items() if np.isfinite(v))


def coefficient_table(
    schema: Schema, theta: np.ndarray, errors: Errors, level: float, classical: np.ndarray | None
) -> pd.DataFrame:
    import pandas as pd
    from scipy.special import stdtr, stdtrit

    coef = _in_user_units(schema, theta)
    error = np.full_like(coef, np.nan) if errors.values is None else errors.values
    margin = stdtrit(errors.degrees, (1 + level) / 2) * error
    with np.errstate(all="ignore"):
        p_value = 2 * stdtr(errors.degrees, -np.abs(coef / error))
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


def _in_user_units(schema: Schema, theta: np.ndarray) -> np.ndarray:
    slopes, intercept = schema.to_user(theta)
    return np.concatenate([slopes, intercept[..., None]], axis=-1)


def printable(text: object) -> str:
    """Control characters as escapes, so that a column's name cannot steer a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(text))
