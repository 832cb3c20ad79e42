"""Checks of where a column's numbers lie, and of how they bear on the target."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dask_mom._findings import wording
from dask_mom._findings.checks.base import Case, Check, by_column
from dask_mom._findings.finding import FAIL, Finding
from dask_mom._findings.flags import total
from dask_mom._findings.limits import Limits
from dask_mom._findings.quantiles import MIN_FILES, TRIM, n_known, quantiles
from dask_mom._findings.roles import GROWING, UNSCORED
from dask_mom._findings.units import GROSS, round_factor
from dask_mom._findings.wording import number

#: The least shift, of the range of ordinary values: about one deviation, for normal ones.
_SHIFT = 0.25
#: The least factor of a spread. The smallest common one, between metres and feet, lies beyond it.
_FACTOR = 3.0
#: Of n normal values, times the root of n: the error of their median in units of their spread, and
#: that of their spread's logarithm.
_CENTRE_ERROR, _SPREAD_ERROR = 0.49, 0.88
#: A factor is named if it is at least this, and known to within this, as logarithms.
_LEAST_FACTOR, _FACTOR_ERROR = np.log(1.3), 0.15
#: A factor that is no common one needs a spread that is known this well, to tell it from a shift.
_SURE_SPREAD = 0.08


class _OfMeasures(Check):
    yields_to, follows_rows = ("stuck",), True

    def _measures(self, table: np.ndarray) -> dict[str, np.ndarray]:
        """Flags are left to the check of shares."""
        roles, common = self.baseline.roles, self.baseline.common
        return {
            name: values
            for name, values in by_column(self.baseline, table).items()
            if roles.get(name) not in UNSCORED
            and not (common.get(name) == (1,) and self.history.is_established)
        }

    def _with_factor(self, finding: Finding, case: Case) -> Finding:
        assert finding.column is not None
        if np.isnan(factor := self._factor(finding.column, case)):
            return finding
        # A small factor may be the day's own character, unless it makes the rows wrong.
        is_blamed = total(case.file.flags).blamed[finding.column] > TRIM * case.file.n_rows
        if not (finding.severity == FAIL or is_blamed or abs(np.log(factor)) >= GROSS):
            return finding
        message = f"{wording.multiple([finding.column], factor)}. {finding.message}"
        return finding._replace(
            message=message, factor=factor, remedy="Look for a change of units."
        )

    def _factor(self, name: str, case: Case) -> float:
        """The one by which both the centre and the spread have changed; NaN if there is none."""
        j, columns = self.history.position[name], case.file.columns
        centre, spread = (
            next(c for c in self.history.checks if isinstance(c, kind)).band(name, case)
            for kind in (Centre, Spread)
        )
        # With few files, the forecast has a sampling error of its own.
        root = np.sqrt(columns.count[j] / (1 + 1 / max(centre.n_files, 1)))
        with np.errstate(all="ignore"):
            own = _CENTRE_ERROR * np.exp(spread.expected) / root
            shift = np.fmax(max(centre.errors), own) + max(centre.leeway) / 2
            log = np.log(columns.centre[j] / centre.expected)
            log_spread = np.log(columns.spread[j]) - spread.expected
            error = shift / abs(centre.expected)
            spread_error = max(*spread.errors, _SPREAD_ERROR / root)
            if not error <= spread_error:  # the column lies about 0
                agrees = self.baseline.ordinary[0, j] <= 0 or abs(log / log_spread - 1) < 0.5
                log, error = log_spread, spread_error
                agrees &= abs(columns.centre[j] / np.exp(log) - centre.expected) <= 4 * shift
            elif np.isnan(spread.expected):  # one value a file
                agrees = columns.spread[j] == 0 and abs(log) > np.log(_FACTOR)
            else:
                agrees = abs(log - log_spread) <= min(4 * spread_error, abs(log) / 2)
        named = agrees and _LEAST_FACTOR < abs(log) < np.inf and error < _FACTOR_ERROR
        return round_factor(log, error, spread_error < _SURE_SPREAD) if named else np.nan


class Centre(_OfMeasures):
    """It fails only where most of the file lies outside the range of ordinary values."""

    name = "centre"
    remedy = "Look for a change of units, or two columns that changed places."

    def past(self) -> dict[str, np.ndarray]:
        return self._measures(self.baseline.centre)

    @cached_property
    def _spreads(self) -> np.ndarray:
        return quantiles(self.baseline.spread, [0.5])[0]

    @cached_property
    def _least_centres(self) -> np.ndarray:
        return quantiles(self.baseline.centre, [TRIM])[0] / _FACTOR**2

    def findings(self, case: Case) -> Iterator[Finding]:
        for name in self.statistics:
            observed = case.file.columns.centre[self.history.position[name]]
            limits, far = self._limits(name, case, observed)
            if limits.exclude(observed):
                message = (
                    f"{name} has a median of {number(observed)}; "
                    f"files {limits.usually} have {number(limits.usual)}."
                )
                fails = far and self.is_shown(name)
                found = self.finding(case, name, observed, limits, message, fails)
                yield self._with_factor(found, case)

    def _limits(self, name: str, case: Case, observed: float) -> tuple[Limits, bool]:
        """And whether the observed centre is surely no ordinary value."""
        j, band = self.history.position[name], self.band(name, case)
        low, high = self.baseline.ordinary[:, j]
        if self.baseline.roles.get(name) == GROWING:  # its ordinary values move along
            low, high = band.expected + low, band.expected + high
            low, high = min(low, 0.98 * band.expected), max(high, 1.02 * band.expected)
        error = _CENTRE_ERROR * self._spreads[j] / np.sqrt(max(case.file.columns.count[j], 1))
        floor = max(_SHIFT * (high - low), 1e-6 * abs(high))
        limits = self.budget.linear(band, floor, error)
        # With one value a file, no spread would show a change to larger units.
        least = self._least_centres[j]
        if low > 0 and case.file.columns.spread[j] == 0 and 0 < observed < least:
            limits = limits._replace(low=max(least, limits.low))
        # A centre that drifts has not shown all its seasons, so the range counts threefold.
        seasonal = self.forecast(name).drifts and self.baseline.roles.get(name) != GROWING
        margin = (high - low) * seasonal
        columns = case.file.columns
        far = columns.most_centre[j] < low - margin or columns.least_centre[j] > high + margin
        return limits, bool(far or 0 < observed < least < low)


class Spread(_OfMeasures):
    name, unit = "spread", "size"
    remedy = "Look for a change of units, or a code in place of the real values."
    MIN_VALUES = 10  # give a spread to within a factor of about 2

    def past(self) -> dict[str, np.ndarray]:
        return self._measures(self.baseline.spread)

    def findings(self, case: Case) -> Iterator[Finding]:
        columns = case.file.columns
        for name, history in self.statistics.items() if self.history.is_established else ():
            j = self.history.position[name]
            observed, count = columns.spread[j], columns.count[j]
            if count < self.MIN_VALUES or not observed > 0:
                continue
            error = _SPREAD_ERROR / np.sqrt(count)
            limits = self.budget.ratio(self.band(name, case), _FACTOR, error)
            if np.count_nonzero(history == 0) > TRIM * n_known(history):  # as with rain
                high = limits.high if np.count_nonzero(history > 0) >= MIN_FILES else np.inf
                limits = limits._replace(low=0.0, high=high)
            if limits.exclude(observed):
                message = (
                    f"The middle 80% of {name} spans {number(observed, 3)}; "
                    f"{limits.usually} about {number(limits.usual, 3)}."
                )
                least, most = columns.least_spread[j], columns.most_spread[j]
                sure = not least / _FACTOR <= limits.usual <= most * _FACTOR
                fails = (sure or not np.isnan(self._factor(name, case))) and self.is_shown(name)
                found = self.finding(case, name, observed, limits, message, fails)
                yield self._with_factor(found, case)


class Residual(Check):
    name, timed, follows_rows = "residual", False, True
    remedy = "Check whether the target, or a column that predicts it, changed its meaning."

    def past(self) -> dict[str, np.ndarray]:
        residual = self.baseline.residual
        return {} if residual is None else {self.baseline.columns[-1]: residual}

    def findings(self, case: Case) -> Iterator[Finding]:
        for name in self.statistics:
            floor, observed = _SHIFT * self.baseline.residual_range, case.file.residual.mean[0]
            limits = self.budget.linear(self.band(name, case), floor)
            if limits.exclude(observed):
                message = (
                    f"The model's mean residual for {name} is {number(observed, 3)}; "
                    f"files usually have {number(limits.usual, 3)}."
                )
                yield self.finding(case, name, observed, limits, message, self.is_shown(name))
