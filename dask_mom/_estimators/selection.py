"""The published outlier score of a linear model."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dask_mom._compose.fit import Settings
from dask_mom._estimators import parameters
from dask_mom._estimators.base import MOMEstimator
from dask_mom._fit.problem import Fit
from dask_mom._fit.views import Mended
from dask_mom._io.output import map_column
from dask_mom._io.source import Source
from dask_mom._mom.selection import FixedCounter, count_chunk, replay

_DEFAULTS = (200, 0.5)


class SelectionMixin(MOMEstimator):
    _fit: Fit
    _judge: Any
    _settings: Callable[[], Settings]

    def selection_counts(
        self,
        X: Any,
        y: Any,
        *,
        n_rounds: int = 200,
        band: float = 0.5,
        along_fit: bool = False,
        sample_weight: Any = None,
        offset: Any = None,
    ) -> Any:
        """How often each row falls in the central blocks of a random partition. Lower is worse.

        Parameters
        ----------
        X, y, offset
            As for `fit`. Any rows will do, unless `along_fit` is set.
        n_rounds : int, default=200
            How many partitions are drawn. One read of the data serves them all.
        band : float, default=0.5
            The share of the blocks, around the median one, that count as selected. 0 is the
            median block alone: the published score, which needs far more rounds.
        along_fit : bool, default=False
            Count the blocks that the fit's own steps used, by running its rounds again on the same
            data. The fit's settings then replace `n_rounds` and `band`. Rounds that stopped too
            early for a zero to mean anything are continued, up to `max_iter`.
        sample_weight : array or series of shape (n_rows,), or str, optional
            With `along_fit`, the weights that `fit` was given.

        Returns
        -------
        counts : array or series of shape (n_rows,)
            In the container that `predict` gives, and lazy for lazy input. Integers; with
            ``missing="drop"`` floats, which are null for a row that has a missing value.
        """
        check_is_fitted(self)
        n_rounds = parameters.count("n_rounds", n_rounds)
        band = parameters.number("band", band, 1.0)
        along_fit = parameters.flag("along_fit", along_fit)
        if along_fit and (n_rounds, band) != _DEFAULTS:
            raise ValueError("along_fit=True takes n_rounds and band from the fit; leave them out.")
        if sample_weight is not None and not along_fit:
            raise ValueError("sample_weight changes no row's vote; it is for along_fit=True alone.")
        if along_fit and sample_weight is None:
            sample_weight = self._schema.raw.layout.weights or None

        source = self._open(
            X, y, sample_weight, like=self._schema.raw.layout, keep_index=True, offset=offset
        )
        settings = self._settings()
        counter: Any = FixedCounter.of(self._fit, settings.family, n_rounds, band, settings.seed)
        if along_fit:
            counter = self._replay(source, settings)
        as_read = replace(self._applied_schema(), stand_ins=None)
        task = partial(count_chunk, counter, as_read, self.missing)
        dtype = np.int64 if self.missing == "raise" else np.float64
        return map_column(source, task, dtype=dtype, name="selection_count")

    def _replay(self, source: Source, settings: Settings) -> Any:
        seed = self._fit.rounds_seed
        if seed is None or settings.rounds is None:
            raise ValueError(
                "along_fit=True replays MOM rounds over all the data, and this fit ran none. Fit "
                "with a solver, such as solver='gd', or leave out along_fit."
            )
        alpha = self.alpha_ if settings.alpha is None else settings.alpha
        with self._scan(source, seed) as table:
            reference = self._judge.reference
            schema = replace(table.schema, stand_ins=reference.schema.stand_ins)
            sample = replace(table.sample, rows=table.sample.rows.mended(schema))
            problem = replace(settings, seed=seed).problem(
                Mended(table, schema), sample, reference, alpha
            )
            return replay(problem, settings.rounds, self._fit)
