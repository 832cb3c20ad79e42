"""What the regressor and the classifier share."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from dask_mom._compose.fit import Judged, Settings, fit_table, judge_table
from dask_mom._compose.pilot import fit_pilot, plan_blocks
from dask_mom._design.formula import Formula, read_formula
from dask_mom._design.learn import DesignLearner, describe_undefined
from dask_mom._engine.once import reduce_source
from dask_mom._engine.scanned import ScannedTable
from dask_mom._errors import DataError, DataWarning, FitWarning
from dask_mom._estimators.base import Features, MOMEstimator
from dask_mom._estimators.screening import ScreeningMixin
from dask_mom._estimators.selection import SelectionMixin
from dask_mom._estimators.settings import resolve
from dask_mom._estimators.summary import SummaryMixin
from dask_mom._families import Family
from dask_mom._fit.diagnostics import describe_far_values, describe_invalid_targets
from dask_mom._fit.predict import Agreement, Scorer
from dask_mom._fit.problem import Fit
from dask_mom._fit.reference import Reference
from dask_mom._fit.sieve import Pilot, Sifted
from dask_mom._inference.assess import assess
from dask_mom._io.open import fitted_weights, has_column
from dask_mom._io.source import Source
from dask_mom._penalties import ElasticNet
from dask_mom._schema.degenerate import describe_degenerate
from dask_mom._schema.learn import Designer
from dask_mom._schema.sample import Sample
from dask_mom._screening.linear import LinearJudge


class NotConvergedWarning(FitWarning, ConvergenceWarning):
    """Caught by a filter for either of its bases."""


class LinearModel(ScreeningMixin, SummaryMixin, SelectionMixin, MOMEstimator):
    _losses: Mapping[str, type[Family]]
    _missing_rules = ("raise", "drop", "keep")
    formula: str | None

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        features: Features = None,
        offset: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, sparse matrix, frame, Dask array or frame, zarr array, or Table
            Of shape (n_rows, n_columns). String columns are encoded.
        y : array or series of shape (n_rows,), or str
            The target, or the name of the column of `X` that holds it.
        sample_weight : array or series of shape (n_rows,), or str, optional
            Scales a row's loss, not its vote on which rows are bad. Rows of weight 0 are left out.
            The model remembers a column's name, for `summary`, `score` and `partial_fit`.
        features : list of str or int, optional
            The columns to use. By default, all but the target, the weights and the offset.
        offset : array or series of shape (n_rows,), or str, optional
            Added to the linear prediction: the log of an exposure, say. The model remembers a
            column's name; values must be given to its other methods too, or 0 for none.

        Returns
        -------
        self
        """
        settings = self._settings()
        source = self._source(X, y, sample_weight, features, offset, settings)
        scan = partial(self._scan, seed=settings.seed)
        # A design's knots and fillings come from the whole table, so no pilot can build its terms.
        pilot, n_passes = (None, 0.0) if self._designer() else fit_pilot(source, settings, scan)
        is_whole = self.missing == "raise" and not self._designer()
        blocks = plan_blocks(source, settings) if is_whole else None
        with scan(source, sieve=pilot.sieve if pilot else blocks) as table:
            table.n_reads += n_passes
            as_planned = blocks is not None and table.counts.tolist() == list(source.sizes or ())
            return self._fit_table(table, settings, pilot, as_planned)

    def _settings(self) -> Settings:
        self._formula()
        return resolve(self.get_params(), self._losses)

    def _formula(self) -> Formula | None:
        if not isinstance(self.formula, str | None):
            raise ValueError(f"formula must be a string or None, not {self.formula!r}.")
        return None if self.formula is None else read_formula(self.formula)

    def _has_intercept(self) -> bool:
        formula = self._formula()
        return super()._has_intercept() and (formula is None or formula.intercept)

    def _designer(self) -> Designer | None:
        return DesignLearner(self.formula) if self.formula or self.missing == "keep" else None

    def _open_new(
        self, X: Any, y: Any, sample_weight: Any, features: Features, offset: Any
    ) -> Source:
        if (formula := self._formula()) is None:
            return self._open(X, y, sample_weight, features, offset=offset)
        if features is not None:
            raise ValueError("The formula names the columns, so leave out features.")
        options = {"offset": offset, "levels": formula.levels, "width": formula.width}
        source = self._open(X, y, sample_weight, formula.columns, **options)
        formula.check(source.layout)
        return source

    def _source(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        features: Features,
        offset: Any,
        settings: Settings,
    ) -> Source:
        source = self._open_new(X, y, sample_weight, features, offset)
        if settings.rounds and settings.rounds.n_blocks == "chunks" and source.in_memory:
            raise ValueError(
                "n_blocks='chunks' needs stored chunks, and data in memory has none. Pass a Dask "
                "collection or a Table, or give n_blocks as a number."
            )
        return source

    def _judged(self, table: ScannedTable, settings: Settings, may_read: bool = True) -> Judged:
        self._check_table(table)
        vote = settings.refine and not table.source.in_memory
        return judge_table(table, table.sample, settings, vote, may_read)

    def _fit_table(
        self,
        table: ScannedTable,
        settings: Settings,
        pilot: Pilot | None = None,
        drawn: bool = False,
    ) -> Self:
        """The scan may have had the sieve of a `pilot`, or have `drawn` the rounds' blocks."""
        judged = self._judged(table, settings, may_read=pilot is None)
        sifted = Sifted(pilot, table.summed, table.rest) if pilot else None
        blocks = (table.rest, table.summed) if drawn else None
        fit, reference, alpha = fit_table(judged, settings, sifted, blocks)
        notes = describe_degenerate(table.sample, table.tally.varied, penalised=alpha > 0)
        self._describe(table)
        self._describe_columns(reference.schema)
        self._adopt(fit, settings, alpha)
        sample = replace(table.sample, rows=table.sample.rows.mended(reference.schema))
        self._adopt_judge(sample, reference, settings)
        notes += describe_far_values(judged.sample, reference.judge) if settings.refine else []
        notes += describe_undefined(table.sample)
        notes += describe_invalid_targets(table.sample, settings.family)
        for note in notes:
            warnings.warn(note, DataWarning, stacklevel=3)
        self._warn(fit)
        return self

    def _check_table(self, table: ScannedTable) -> None:
        """Raise if this kind of model cannot be fitted to the table."""

    def _adopt(self, fit: Fit, settings: Settings, alpha: float) -> None:
        self._fit, self.alpha_ = fit, alpha
        self.coef_, self.intercept_ = self._shaped(*self._schema.to_user(fit.theta))
        self.coef_names_ = [self._schema.names[j] for j in self._schema.user_order]
        self.n_iter_, self.converged_, self.scale_ = fit.n_iter, fit.converged, fit.scale
        self.history_, self.rejected_chunks_ = fit.history, list(fit.rejected_chunks)
        self.n_set_aside_, self.n_blocks_ = fit.n_set_aside, fit.n_blocks

    def _adopt_judge(self, sample: Sample, reference: Reference, settings: Settings) -> None:
        """What `screen` and `summary` need, once the fit is adopted."""
        fit = self._fit
        self._judge = LinearJudge(reference, settings.family, fit.theta, fit.weighting)
        penalty = ElasticNet.of(self.alpha_, settings.l1_ratio, settings.units(sample.rows.schema))
        self._errors = assess(sample, fit, settings.family, penalty)

    def _shaped(self, slopes: Any, intercept: Any) -> tuple[Any, Any]:
        """`coef_` and `intercept_` in scikit-learn's shapes."""
        raise NotImplementedError

    def _warn(self, fit: Fit) -> None:
        for message in fit.warnings:
            warnings.warn(
                message, FitWarning if fit.converged else NotConvergedWarning, stacklevel=4
            )

    def _agreement(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> Agreement:
        check_is_fitted(self)
        layout = self._schema.raw.layout
        if sample_weight is not None or (layout.weights and has_column(X, layout.weights)):
            sample_weight = fitted_weights(layout, sample_weight)
        source = self._open(X, y, sample_weight, like=layout, offset=offset)
        scorer = Scorer(self._applied_schema(), self._judge.family, self._fit.theta, self.missing)
        found = reduce_source(source, scorer.measure, Agreement.join, "score")  # type: ignore[misc]
        if found is None:
            raise DataError("There are no rows to score.")
        return found

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = self.missing != "raise"
        return tags
