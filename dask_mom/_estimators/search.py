"""Tuning by Median-of-Means cross-validation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from dask_mom._compose.candidates import fit_candidates
from dask_mom._compose.fit import Settings
from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError
from dask_mom._estimators import parameters
from dask_mom._estimators.base import Features
from dask_mom._estimators.classifier import MOMClassifier
from dask_mom._estimators.linear import LinearModel
from dask_mom._estimators.regressor import MOMRegressor
from dask_mom._families import Family
from dask_mom._schema.chunk import Layout
from dask_mom._tuning import scores
from dask_mom._tuning.folding import Folding

_ROUTED = ("fit", "predict", "predict_proba", "predict_log_proba", "decision_function", "score")


def _delegated(name: str) -> Any:
    """A method that calls `best_estimator_`, and exists only where that has it."""

    def exists(search: MOMSearchCV) -> bool:
        if not search.refit:
            raise AttributeError(f"{name} needs the best estimator, so it needs refit=True.")
        return bool(getattr(getattr(search, "best_estimator_", search.estimator), name))

    def method(self: MOMSearchCV, *args: Any, **kwargs: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(*args, **kwargs)

    method.__name__, method.__doc__ = name, f"Call `{name}` on `best_estimator_`."
    # scikit-learn reads from the signature which metadata a method can be sent.
    owner = MOMRegressor if hasattr(MOMRegressor, name) else MOMClassifier
    method.__signature__ = signature(getattr(owner, name))  # type: ignore[attr-defined]
    return available_if(exists)(method)


class MOMSearchCV(MetaEstimatorMixin, BaseEstimator):
    """A grid search whose score bad rows cannot sway.

    A candidate's score on a fold is minus the median, over blocks of that fold's rows, of the mean
    loss. The best candidate has the highest median score over the folds. The loss is the squared
    error for regression, the log loss for logistic models, and the error rate for other
    classifiers. The data is scanned once, and no fold is ever gathered.

    Parameters
    ----------
    estimator : MOMRegressor, MOMLasso or MOMClassifier
    param_grid : dict or list of dict
        The values to try for each parameter, as in scikit-learn's GridSearchCV.
    cv : int
        The number of folds. Each run of `cv` consecutive rows gives one row to every fold.
    n_test_blocks : int or "auto"
        The number of blocks in a fold. It must exceed twice the fold's bad rows; "auto" counts
        those on the sample.
    refit : bool
        Whether to fit the best candidate to all the rows.
    random_state : int, NumPy generator or None
        Draws the folds and their blocks.

    Attributes
    ----------
    cv_results_ : dict
        ``params``, ``param_<name>``, ``split<i>_test_score``, and ``median_``, ``mean_``, ``std_``
        and ``rank_test_score``, each with one entry per candidate.
    best_index_ : int
    best_params_ : dict
    best_score_ : float
    best_estimator_ : estimator
        Only with `refit`. Methods such as `predict` and `score` call it.
    n_splits_, n_test_blocks_ : int
    n_passes_ : float
        Over the data, the scan and the refit included.
    """

    def __init__(
        self,
        estimator: LinearModel,
        param_grid: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        cv: int = 5,
        n_test_blocks: int | str = "auto",
        refit: bool = True,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.param_grid = param_grid
        self.cv = cv
        self.n_test_blocks = n_test_blocks
        self.refit = refit
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        features: Features = None,
        offset: Any = None,
    ) -> Self:
        """Score every candidate, and refit the best. The arguments are the estimator's."""
        folding, n_blocks = self._checked()
        grid = list(ParameterGrid(self.param_grid))
        if not grid:
            raise ValueError("param_grid holds no candidate.")
        models = [clone(self.estimator).set_params(**deepcopy(params)) for params in grid]
        settings = [model._settings() for model in models]
        losses, n_passes = np.empty((folding.n_folds, len(grid))), 0.0
        layouts: dict[int, Layout] = {}
        for group in (groups := _sharing_a_scan(models, settings)):
            first, chosen = models[group[0]], [settings[i] for i in group]
            strictest = max(chosen, key=lambda s: bool(s.rounds and s.rounds.n_blocks == "chunks"))
            source = first._source(X, y, sample_weight, features, offset, strictest)
            with first._scan(source, strictest.seed) as table:
                _check_size(table, folding.n_folds, n_blocks)
                data, sample, reference, *_ = first._judged(table, chosen[0])
                layouts |= dict.fromkeys(group, table.schema.raw.layout)
                loss = _test_loss(settings, chosen[0].family)
                thetas = fit_candidates(data, sample, reference, chosen, folding)
                test = scores.Test(thetas, folding, loss, _same_weights(models))
                bounded = loss == chosen[0].family.error and chosen[0].family.estimand is None
                n_blocks = n_blocks or (1 if bounded else test.count_blocks(sample, reference))
                losses[:, group] = test.medians(data, n_blocks)
                if self.refit and len(groups) == 1:
                    best = _order(losses)[0]
                    models[best]._fit_table(table, settings[best])
                n_passes += table.n_passes
        best = _order(losses)[0]
        if self.refit and len(groups) > 1:
            models[best].fit(X, y, sample_weight, features=features, offset=offset)
            n_passes += models[best].n_passes_
        self._record(grid, losses, models[best], layouts[best])
        self.n_test_blocks_, self.n_passes_ = n_blocks, round(float(n_passes), 2)
        return self

    predict = _delegated("predict")
    predict_interval = _delegated("predict_interval")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    screen = _delegated("screen")
    screen_summary = _delegated("screen_summary")
    findings = _delegated("findings")
    selection_counts = _delegated("selection_counts")
    summary = _delegated("summary")

    @property
    def causes_(self) -> Any:
        """Those of `best_estimator_`."""
        return self.best_estimator_.causes_

    @available_if(lambda search: search.refit)
    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The best estimator's own score, which is R² or accuracy over all rows."""
        check_is_fitted(self)
        return self.best_estimator_.score(X, y, sample_weight, offset=offset)

    def get_metadata_routing(self) -> Any:
        """The search's own requests and, where it has made none, those of its estimator."""
        own, inner = deepcopy(super().get_metadata_routing()), self.estimator.get_metadata_routing()
        for method in _ROUTED:
            for name, alias in getattr(inner, method).requests.items():
                if getattr(own, method).requests.get(name, False) is None:
                    getattr(own, method).add_request(param=name, alias=alias)
        return own

    def _checked(self) -> tuple[Folding, int | None]:
        if not isinstance(self.estimator, LinearModel):
            raise ValueError(
                "estimator must be a MOMRegressor, MOMLasso or MOMClassifier, "
                f"not {self.estimator!r}."
            )
        if not isinstance(self.cv, int | np.integer) or self.cv < 2:
            raise ValueError(f"cv must be a number of folds, 2 or more, not {self.cv!r}.")
        parameters.flag("refit", self.refit)
        folding = Folding(int(self.cv), parameters.seed(self.random_state))
        return folding, parameters.count_or_auto("n_test_blocks", self.n_test_blocks)

    def _record(
        self, grid: list[dict[str, Any]], losses: np.ndarray, best: Any, layout: Layout
    ) -> None:
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        self.cv_results_ = _results(grid, losses)
        self.best_index_, self.n_splits_ = int(_order(losses)[0]), len(losses)
        self.best_params_ = grid[self.best_index_]
        self.best_score_ = float(self.cv_results_["median_test_score"][self.best_index_])
        self.n_features_in_ = len(layout.features)
        if layout.named:
            self.feature_names_in_ = np.array(layout.features, dtype=object)
        if self.refit:
            self.best_estimator_ = best
            if hasattr(best, "classes_"):
                self.classes_ = best.classes_

    def __sklearn_tags__(self) -> Tags:
        return deepcopy(get_tags(self.estimator))


def _test_loss(settings: Sequence[Settings], own: Family) -> Callable[..., Any]:
    """The family's own, if all candidates have one kind; else their predictions' error."""
    first = settings[0].family
    return first.test_loss if all(type(s.family) is type(first) for s in settings) else own.error


def _sharing_a_scan(models: Sequence[Any], settings: Sequence[Settings]) -> list[list[int]]:
    """The candidates, grouped by the parameters that change what a scan or a judge finds."""
    groups = defaultdict(list)
    for i, (model, own) in enumerate(zip(models, settings, strict=True)):
        scan = model.fit_intercept, model.missing, model.formula, _class_weight(model)
        groups[
            *scan, own.family.log_link, own.trust, *own.family.is_valid(np.array([0.0, 2.0]))
        ].append(i)
    return list(groups.values())


def _class_weight(model: Any) -> str:
    return repr(getattr(model, "class_weight", None))


def _same_weights(models: Sequence[Any]) -> bool:
    return len(set(map(_class_weight, models))) == 1


def _check_size(table: ScannedTable, n_folds: int, n_blocks: int | None) -> None:
    if table.n_rows < n_folds:
        raise DataError(f"cv={n_folds} needs as many rows, and n_samples={table.n_rows}.")
    if n_blocks and n_blocks > table.n_rows // n_folds:
        raise ValueError(
            f"n_test_blocks={n_blocks} is more than the {table.n_rows // n_folds} rows in a fold."
        )


def _order(losses: np.ndarray) -> np.ndarray:
    """From the best candidate to the worst. The mean over the folds breaks ties."""
    return np.lexsort((losses.mean(axis=0), np.median(losses, axis=0)))


def _results(grid: list[dict[str, Any]], losses: np.ndarray) -> dict[str, Any]:
    results: dict[str, Any] = {"params": grid}
    for name in sorted({name for params in grid for name in params}):
        values = np.fromiter((params.get(name) for params in grid), object, len(grid))
        results[f"param_{name}"] = np.ma.MaskedArray(values, [name not in p for p in grid])
    results |= {f"split{fold}_test_score": -loss for fold, loss in enumerate(losses)}
    with np.errstate(invalid="ignore", over="ignore"):  # a ruined fit has an infinite loss
        for name, summary in (("median", np.median), ("mean", np.mean), ("std", np.std)):
            results[f"{name}_test_score"] = summary(-losses, axis=0)
    results["rank_test_score"] = np.argsort(_order(losses)) + 1
    return results
