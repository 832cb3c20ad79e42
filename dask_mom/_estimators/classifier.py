"""Robust linear classification."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from dask_mom._compose.fit import Settings
from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError
from dask_mom._estimators import parameters
from dask_mom._estimators.base import Features
from dask_mom._estimators.streaming import StreamingModel, can_stream
from dask_mom._families import CLASSIFICATION
from dask_mom._fit import predict
from dask_mom._fit.problem import Fit


def _has_probabilities(model: MOMClassifier) -> bool:
    if model.loss != "logistic":
        raise AttributeError(f"loss={model.loss!r} gives no probabilities; 'logistic' does.")
    return True


class MOMClassifier(ClassifierMixin, StreamingModel):
    """Linear classification that gives the model of the clean rows, at any scale.

    For two or more classes. The parameters and attributes that are not listed are those of
    `MOMRegressor`; there is no estimand.

    Parameters
    ----------
    loss : {"logistic", "hinge", "perceptron"}
        The loss on the rows that are kept. "logistic" is multinomial and gives probabilities; the
        others set each class against the rest.
    alpha : float or "auto"
        The strength of the penalty, as in scikit-learn's SGDClassifier.
    class_weight : dict or "balanced", optional
        Scales the loss of each class's rows.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    coef_ : ndarray of shape (1, n_coefficients), or (n_classes, n_coefficients) for three or more
    intercept_ : ndarray of shape (1,) or (n_classes,)
    """

    _target = "classes"
    _losses = CLASSIFICATION

    def __init__(
        self,
        *,
        loss: str = "logistic",
        class_weight: Mapping[Any, float] | str | None = None,
        alpha: float | str = 0.0,
        l1_ratio: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool = True,
        solver: str = "auto",
        objective: str = "minmax",
        n_blocks: int | str = "auto",
        shuffle: str = "within",
        band: float = 0.0,
        subsample: bool = True,
        refine: bool = True,
        max_iter: int | str = "auto",
        tol: float | str = "auto",
        formula: str | None = None,
        trust: str | Sequence[str | int] = (),
        missing: str = "raise",
        random_state: Any = 0,
    ) -> None:
        self.loss = loss
        self.class_weight = class_weight
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.fit_intercept = fit_intercept
        self.standardize = standardize
        self.solver = solver
        self.objective = objective
        self.n_blocks = n_blocks
        self.shuffle = shuffle
        self.band = band
        self.subsample = subsample
        self.refine = refine
        self.max_iter = max_iter
        self.tol = tol
        self.formula = formula
        self.trust = trust
        self.missing = missing
        self.random_state = random_state

    @available_if(can_stream)
    def partial_fit(
        self,
        X: Any,
        y: Any,
        classes: Any = None,
        sample_weight: Any = None,
        *,
        features: Features = None,
        offset: Any = None,
    ) -> Self:
        """Update the model with a batch that is seen once, as `MOMRegressor.partial_fit` does.

        `classes` names every label of the stream. Without it, classes are added as they appear,
        and the first batch must hold two.
        """
        return self._partial_fit(X, y, sample_weight, features, offset, classes)

    def predict(self, X: Any, *, offset: Any = None) -> Any:
        """The likeliest class of each row, in the container that `MOMRegressor.predict` names.

        With ``missing="drop"`` the result must be able to hold nulls: integer labels come as
        floats, and text and booleans as objects. Booleans in memory stay so if no row has a gap.
        """
        source, labels = self._open_fitted(X, offset), self.classes_
        has_offset = offset is not None or self._schema.raw.layout.offset is not None
        if self.missing == "drop" or (self.missing == "keep" and has_offset):
            exact = labels.dtype.kind in "iuf" and np.abs(labels).max() <= 2**53
            labels = labels.astype(np.float64 if exact else object)
        function = partial(predict.likeliest_class, self._fit.theta, labels)
        found = self._map_rows(source, function, "prediction", dtype=labels.dtype)
        # scikit-learn's scorers refuse booleans that are objects.
        retyped = source.in_memory and self.classes_.dtype == bool and labels.dtype == object
        if retyped and not np.equal(np.asarray(found), np.array(None)).any():
            function = partial(predict.likeliest_class, self._fit.theta, self.classes_)
            return self._map_rows(source, function, "prediction", dtype=bool)
        return found

    def decision_function(self, X: Any, *, offset: Any = None) -> Any:
        """The linear score: shape (n_rows,) for two classes, else (n_rows, n_classes)."""
        source, theta = self._open_fitted(X, offset), self._fit.theta
        n_outputs = None if theta.ndim == 1 else theta.shape[1]
        return self._map_rows(source, partial(predict.linear, theta), "score", n_outputs=n_outputs)

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any, *, offset: Any = None) -> Any:
        """Probabilities of shape (n_rows, n_classes), in the order of `classes_`.

        A NumPy array for data in memory, and a Dask array for lazy data.
        """
        return self._per_class(X, offset, predict.class_probabilities)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Any:
        """The logarithm of `predict_proba`."""
        return self._per_class(X, offset, predict.class_log_probabilities)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """Accuracy over all rows, bad ones included, in one pass."""
        found = self._agreement(X, y, sample_weight, offset)
        return float(1.0 - found.error / found.weight)

    def _per_class(self, X: Any, offset: Any, function: Any) -> Any:
        source = self._open_fitted(X, offset)
        task = partial(function, self._fit.theta)
        return self._map_rows(source, task, "probability", n_outputs=len(self.classes_))

    def _settings(self) -> Settings:
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                parameters.number(f"class_weight[{label!r}]", weight)
        elif self.class_weight is not None:
            parameters.choice(
                "class_weight, unless a dict or None,", self.class_weight, ["balanced"]
            )
        return super()._settings()

    def _check_table(self, table: ScannedTable) -> None:
        classes = table.schema.classes or ()
        if len(classes) < 2:
            raise DataError(f"The target has only one class, {classes[0]!r}; it takes two to fit.")

    def _adopt(self, fit: Fit, settings: Settings, alpha: float) -> None:
        super()._adopt(fit, settings, alpha)
        self.classes_ = np.array(self._schema.classes)

    def _shaped(self, slopes: Any, intercept: Any) -> tuple[Any, Any]:
        return np.atleast_2d(slopes), np.atleast_1d(intercept)
