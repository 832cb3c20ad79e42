"""Robust metric learning."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError, FitWarning
from dask_mom._estimators import parameters
from dask_mom._estimators.base import Features, MOMEstimator
from dask_mom._fit.predict import linear
from dask_mom._pairwise.descent import learn_metric
from dask_mom._pairwise.losses import PairHinge

#: With fewer, a metric can separate any classes at all, as it has no penalty.
_ROWS_PER_COLUMN = 2


class MOMMetricLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, MOMEstimator):
    """Learns a Mahalanobis metric that brings each class together, despite bad rows.

    It minimises ``max(0, 1 + s * (d**2 - 2))`` over pairs of rows at distance d, where s is 1 for
    a pair of one class and -1 otherwise, by Median-of-U-statistics gradient descent. An epoch
    costs time linear in the rows.

    Parameters
    ----------
    n_blocks : int or "auto", default="auto"
        With a number, each epoch draws that many random blocks, and steps on the one of median
        loss; 1 is plain gradient descent. With "auto" each pair is a block, and an epoch steps on
        all the pairs whose loss is not far above the median.
    max_iter : int or "auto", default="auto"
        Epochs over all the rows. "auto" is 250 for up to 2,048 rows. For more it is 60 with a
        number of blocks, and otherwise 4, after a start on a sample.
    missing : {"raise", "drop"}, default="raise"
        With "drop", a row that has a missing value is left out of the fit, and transforms to NaN.
    random_state : int, Generator or None, default=0
        Seeds the sample, the blocks and the pairs.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_columns)
        The linear map that `transform` applies, in the user's units.
    metric_ : ndarray of shape (n_columns, n_columns)
        ``components_.T @ components_``, which is positive semi-definite.
    coef_names_ : ndarray of shape (n_columns,)
        Names those columns. A string column has one for each level but its most frequent.
    classes_ : ndarray of shape (n_classes,)
    history_ : list of dict
        The median block's loss in each epoch.
    n_blocks_, n_iter_, n_rows_, n_dropped_, n_passes_, n_features_in_ : int
    """

    _target = "classes"

    def __init__(
        self,
        *,
        n_blocks: int | str = "auto",
        max_iter: int | str = "auto",
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.n_blocks = n_blocks
        self.max_iter = max_iter
        self.missing = missing
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, features: Features = None) -> Self:
        """Learn the metric.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or frame, zarr array, or Table
            Of shape (n_rows, n_columns). String columns are encoded.
        y : array or series of shape (n_rows,), or str
            The classes, or the name of the column of `X` that holds them.
        sample_weight : array or series of shape (n_rows,), or str, optional
            A pair's loss is scaled by the product of its rows' weights.
        features : list of str or int, optional
            The columns to use. By default, all but the classes and the weights.

        Returns
        -------
        self
        """
        n_blocks = parameters.count_or_auto("n_blocks", self.n_blocks)
        max_iter = parameters.count_or_auto("max_iter", self.max_iter)
        seed = parameters.seed(self.random_state)
        with self._scan(self._open(X, y, sample_weight, features), seed) as table:
            _check_table(table, n_blocks)
            metric = learn_metric(table, table.sample, PairHinge(), n_blocks, max_iter, seed)
            self._describe(table)
        schema, self._metric = self._schema, metric
        self.classes_ = np.array(schema.classes)
        self.components_ = schema.to_user(metric.theta)[0]
        self.coef_names_ = np.array(schema.names, dtype=object)[schema.user_order]
        self.n_blocks_, self.n_iter_, self.history_ = metric.n_blocks, metric.n_iter, metric.history
        if self.n_rows_ < _ROWS_PER_COLUMN * len(self.coef_names_):
            warnings.warn(
                f"{self.n_rows_:,} rows are too few for a metric on {len(self.coef_names_):,} "
                "columns: it will fit these rows and not new ones. Use fewer features.",
                FitWarning,
                stacklevel=2,
            )
        return self

    def transform(self, X: Any) -> Any:
        """Map rows to where the learnt metric is the Euclidean one.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or frame, zarr array, or Table

        Returns
        -------
        array of shape (n_rows, n_components)
            ``X @ components_.T``, shifted so that a typical row is near 0. It is a Dask array for
            lazy input.
        """
        source = self._open_fitted(X)
        theta = self._metric.theta
        return self._map_rows(source, partial(linear, theta), "place", n_outputs=theta.shape[1])

    @property
    def metric_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.components_.T @ self.components_

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing == "drop"
        return tags


def _check_table(table: ScannedTable, n_blocks: int | None) -> None:
    if len(table.schema.classes or ()) < 2:
        raise DataError("A metric needs at least two classes, and the data has one class.")
    if table.schema.width == 1:
        raise DataError("A metric needs a feature that varies; each has a single level.")
    if n_blocks is not None and 2 * n_blocks > table.n_rows:
        raise ValueError(
            f"n_blocks={n_blocks} needs two rows per block, and the data has {table.n_rows:,}."
        )
