"""Outlier detection for tables with no target."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dask_mom._design.learn import admitting_gaps
from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError, DataWarning
from dask_mom._estimators import parameters
from dask_mom._estimators.base import Features, MOMEstimator
from dask_mom._estimators.screening import ScreeningMixin
from dask_mom._findings import habits
from dask_mom._findings.baseline import Baseline, learn_baseline
from dask_mom._findings.roles import EMPTY, GROWING, describe_roles
from dask_mom._io.output import map_column
from dask_mom._judge.judge import THRESHOLD, Judge
from dask_mom._judge.learn import Trust, learn_judge, trusted_columns
from dask_mom._judge.verdicts import column_names
from dask_mom._schema.chunk import Layout
from dask_mom._schema.learn import sampled_rows
from dask_mom._schema.schema import Schema
from dask_mom._screening.detection import Detection, labels, normality
from dask_mom._screening.screener import Screener

_MIN_ROWS = 3


class MOMOutlierDetector(ScreeningMixin, OutlierMixin, MOMEstimator):
    """Finds the wrong cells of a table that has no target, and names their causes.

    Each cell is compared with its column, and with what the rest of its row suggests. The fit reads
    the data once. Keys, dates, calendar fields and running numbers are recognised, and not scored.

    Parameters
    ----------
    threshold : float or "auto", default="auto"
        Rows that score higher, in robust standard deviations, are outliers. "auto" is 4: scores
        are calibrated to the table's own tails, so that few ordinary rows pass it.
    trust : list of str or int, or "all", default=()
        The columns whose cells are never wrong.
    missing : {"raise", "drop", "keep"}, default="raise"
        With "drop", a row that has a missing value is left out of the fit, and gets null results.
        With "keep" it is fitted and judged by the cells that it has.
    random_state : int, Generator or None, default=0
        Seeds the sample.

    Attributes
    ----------
    causes_ : pandas.DataFrame
        A row for each thing found wrong: ``column``, ``cause``, ``value``, ``n_rows``, ``message``.
    threshold_ : float
    offset_ : float
        Minus `threshold_`: ``decision_function = score_samples - offset_``.
    location_ : ndarray of shape (n_numeric_features,)
        The centre of each numeric column without its wrong values; 0 for a key.
    column_roles_ : dict
        For each feature that is no plain measurement, what it is: "date", "calendar field",
        "running number", "key", "free text", "one value a file" or "empty", none of which is
        scored; "growing measure"; "constant"; or "copy of" another column.
    n_rows_, n_dropped_, n_passes_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the input had column names.
    """

    _missing_rules = ("raise", "drop", "keep")

    def __init__(
        self,
        *,
        threshold: float | str = "auto",
        trust: str | Sequence[str | int] = (),
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.threshold = threshold
        self.trust = trust
        self.missing = missing
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, features: Features = None) -> Self:
        """Learn what ordinary rows look like.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or frame, zarr array, or Table
            Of shape (n_rows, n_columns).
        y : None
            Not used; scikit-learn's pipelines pass it.
        features : list of str or int, optional
            The columns to use. By default, all.

        Returns
        -------
        self
        """
        threshold = parameters.number_or_auto("threshold", self.threshold)
        if threshold == 0:
            raise ValueError("threshold must be 'auto' or a positive number, not 0.")
        seed = parameters.seed(self.random_state)
        with self._scan(self._open(X, features=features), seed, keep=False, keys=True) as table:
            if table.n_rows < _MIN_ROWS:
                raise DataError(
                    f"The detector needs at least {_MIN_ROWS} rows; the data has {table.n_rows} "
                    "sample(s)."
                )
            baseline = learn_baseline(table)
            unscored = _unscored(baseline, table.schema.layout)
            schema = baseline.conceal(table.schema, table.tally.levels)
            judge = _learn(table, schema, baseline, unscored, parameters.trust(self.trust), seed)
            self._describe(table, baseline)
        self._schema, self.threshold_ = schema, threshold or THRESHOLD
        self._judge, self.offset_ = Detection(judge, self.threshold_), -self.threshold_
        self.location_ = judge.centre[: schema.n_numeric].copy()
        if unscored:
            message = f"These columns are not scored as measurements: {describe_roles(unscored)}."
            warnings.warn(message, DataWarning, stacklevel=2)
        return self

    @property
    def column_roles_(self) -> dict[str, str]:
        check_is_fitted(self)
        return dict(self._baseline.roles) if self._baseline else {}

    def score_samples(self, X: Any) -> Any:
        """Minus each row's score, so that lower is worse. It is lazy for lazy input."""
        return self._map(X, normality, "score", shifted=False)

    def decision_function(self, X: Any) -> Any:
        """``score_samples(X) - offset_``: negative for outliers. It is lazy for lazy input."""
        return self._map(X, normality, "decision")

    def predict(self, X: Any) -> Any:
        """-1 for an outlier and 1 for any other row. It is lazy for lazy input.

        With ``missing="drop"`` or ``"keep"`` the labels are floats, and NaN for a row not judged.
        """
        dtype = np.int64 if self.missing == "raise" else np.float64
        return self._map(X, labels, "prediction", dtype=dtype)

    def _map(
        self,
        X: Any,
        method: Callable[..., np.ndarray],
        name: str,
        shifted: bool = True,
        dtype: Any = np.float64,
    ) -> Any:
        source = self._open_fitted(X)
        screener = Screener(self._judge, np.inf, self.missing)  # which spares the blame
        task = partial(method, screener, self.offset_ if shifted else 0.0)
        return map_column(source, task, dtype=dtype, name=name)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags


def _learn(
    table: ScannedTable,
    schema: Schema,
    baseline: Baseline,
    unscored: dict[str, str],
    trust: Trust,
    seed: int,
) -> Judge:
    """Under the `schema` that holds no rare level."""
    assert table.sample.raw is not None
    sample = replace(table.sample, rows=sampled_rows(table.sample.raw, admitting_gaps(schema)))
    names, novelty = column_names(schema), {}
    coded = zip(schema.layout.coded, schema.levels, table.tally.levels, strict=True)
    for name, levels, counts in coded:
        if name not in unscored:
            n_rare = counts.total() - sum(counts[level] for level in levels)
            share = (n_rare + 0.5) / (counts.total() + 1)
            novelty[names.index(name)] = max(share, baseline.new_rate(name))
    place = {name: j for j, name in enumerate(names)}
    ignored = {place[name] for name in (*unscored, *habits.retired(baseline))}
    growing = [place[name] for name, role in baseline.roles.items() if role == GROWING]
    drifting = [place[name] for name in habits.drifting(baseline)]
    trusted = trusted_columns(trust, schema)
    fixed = {place[n]: ends for n, ends in habits.attributes(baseline, table.sample).items()}
    fixed = {j: ends for j, ends in fixed.items() if j not in {*ignored, *trusted}}
    judge = learn_judge(
        sample, seed, {*trusted, *fixed}, {*ignored, *fixed}, novelty, (), growing, drifting
    )
    limits = judge.limits.copy()
    for j, (low, high) in fixed.items():
        limits[:, j] = 2 * low - high, 2 * high - low
    return replace(judge, limits=limits)


def _unscored(baseline: Baseline, layout: Layout) -> dict[str, str]:
    unscored = baseline.unscored
    if len(unscored) < len(layout.features):
        return unscored
    # The user can only have meant these columns.
    numbers = [name for name in layout.numeric if unscored[name] != EMPTY]
    if not numbers:
        raise DataError(f"No column holds measurements to score: {describe_roles(unscored)}.")
    for name in numbers:
        del unscored[name], baseline.roles[name]
    return unscored
