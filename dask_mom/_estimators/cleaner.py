"""Clean tables for any learner."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dask_mom._estimators import parameters
from dask_mom._estimators.base import Features
from dask_mom._estimators.detector import MOMOutlierDetector
from dask_mom._io.carry import partitions
from dask_mom._io.deliveries import nested_columns, tolerant
from dask_mom._io.edited import Editor, open_to_edit
from dask_mom._io.open import as_table, input_columns
from dask_mom._io.output import map_frame
from dask_mom._screening.cleaning import CHANGES, Cleaning, changes_frame


class MOMCleaner(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Turns a table's wrong cells into gaps, or repairs them, and leaves all else as it is.

    It keeps every row and column. The cells are judged as `MOMOutlierDetector` judges them, so
    keys, dates and free text are left alone. To clean a target, make it a column of the table.

    Parameters
    ----------
    repair : bool, default=False
        Put a cell right where its cause can be undone: a factor, a sign, a swap or a mistyped
        label. Any other wrong cell still becomes a gap.
    trust : list of str or int, or "all", default=()
        The columns whose cells are never wrong.
    random_state : int, Generator or None, default=0
        Seeds the sample.

    Attributes
    ----------
    causes_ : pandas.DataFrame
        What the fit found wrong: ``column``, ``cause``, ``value``, ``n_rows`` and ``message``.
    detector_ : MOMOutlierDetector
        The fitted judge of the cells.
    n_features_in_, n_passes_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if the input had column names.

    Examples
    --------
    >>> table = pd.DataFrame({"height": np.random.default_rng(0).normal(170, 9, 1000).round()})
    >>> table.loc[::20, "height"] /= 100
    >>> MOMCleaner(repair=True).fit_transform(table)["height"].head(2).tolist()
    [171.0, 169.0]
    """

    def __init__(
        self, repair: bool = False, trust: str | Sequence[str | int] = (), random_state: Any = 0
    ) -> None:
        self.repair = repair
        self.trust = trust
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, features: Features = None) -> Self:
        """Learn what is wrong in the table. It is read once.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or frame, Arrow data, zarr array, or Table
            Of shape (n_rows, n_columns).
        y : None
            Not used; scikit-learn's pipelines pass it.
        features : list of str or int, optional
            The columns to judge. By default, all but those that hold lists or records.

        Returns
        -------
        self
        """
        parameters.flag("repair", self.repair)
        X = tolerant(as_table(X))
        names = input_columns(X)
        if features is None and (nested := nested_columns(X)):
            features = [name for name in names if name not in nested]
        detector = MOMOutlierDetector(
            trust=self.trust, missing="keep", random_state=self.random_state
        )
        self.detector_ = detector.fit(X, features=features)
        self.n_passes_ = detector.n_passes_
        self.n_features_in_ = len(names) or (X.shape[1] if features else detector.n_features_in_)
        if names:
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def fit_transform(self, X: Any, y: Any = None, *, features: Features = None) -> Any:
        """`fit`, then `transform`."""
        X = as_table(X)  # a stream can be read only once
        return self.fit(X, y, features=features).transform(X)

    def transform(self, X: Any) -> Any:
        """The table without its wrong cells.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or frame, Arrow data, zarr array, or Table
            It may lack some of the fit's columns, such as the target, and may have others.

        Returns
        -------
        The same kind of container, lazy if `X` is
            A `Table` gives a Dask frame, and Arrow data an Arrow table. A column of NumPy integers
            that gets a gap becomes nullable in a frame, and floats in an array.
        """
        X = as_table(X)
        cleaning = self._cleaning(X)
        opener = partial(open_to_edit, schema=cleaning.judge.schema, carried="frame")
        return Editor(opener, cleaning.edits, set(self.causes_["column"])).apply(X)

    def changes(self, X: Any) -> Any:
        """List every cell that `transform` changes.

        Returns
        -------
        pandas or Dask frame
            A row for each cell, lazy for lazy input: its ``source`` and ``row``, as in `screen`;
            ``column``; the ``old`` and the ``new`` value as text, null for a gap; and ``cause``.
        """
        X = as_table(X)
        cleaning = self._cleaning(X)
        source = open_to_edit(X, cleaning.judge.schema)
        source = replace(source, index=None, divisions=None, given=None)
        found = map_frame(source, cleaning.changes, changes_frame(CHANGES.empty_table()))
        return found.reset_index(drop=True)

    @property
    def causes_(self) -> pd.DataFrame:
        check_is_fitted(self, "detector_")
        return self.detector_.causes_

    def _cleaning(self, X: Any) -> Cleaning:
        check_is_fitted(self, "detector_")
        return cleaning_by(self.detector_, X, parameters.flag("repair", self.repair))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def cleaning_by(model: Any, X: Any, repair: bool) -> Cleaning:
    """With the judge of a detector or of a linear model."""
    keys = frozenset(name for own in partitions(X).values() for name in own)
    return Cleaning(model._judge.judge, repair, keys)
