"""Every choice of a refinement, made on the sample: estimand, scale, fences and window."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.rows import Rows
from dask_mom._schema.sample import Sample
from dask_mom._solvers.problem import Problem
from dask_mom._solvers.quadratic import pseudo_inverse
from dask_mom._solvers.regression import levels, leverage
from dask_mom._solvers.regression.descent import Trial, tighter_minority
from dask_mom._solvers.regression.gross import tail_window
from dask_mom._solvers.regression.panel import Panel
from dask_mom._solvers.regression.rule import RegressionRule
from dask_mom._solvers.regression.scales import noise_scale, noisy_groups
from dask_mom._solvers.regression.target import Target, describe
from dask_mom._solvers.regression.window import Window, most_precise, overlap_bias

#: The reach at which a row that fits is set aside all the same: its pull would be all but gone.
_LIMIT, _TIGHT_LIMIT = 16.0, 2.0
#: Rows that a shell needs where the table is larger than the sample, for a Hessian that holds.
_SHELL_ROWS = 6
_LEAK = 1e-3
_MAX_MOVES = 6
#: In scales: where Huber's loss turns linear, and over what the absolute loss's corner is rounded.
_HUBER, _CORNER = 1.345, 0.05
_BOUNDED_END = 6.0  # those losses bound a row's pull themselves, so their window is wide
_MUCH = 0.3  # scales between the mean and the typical row, from which users are told


@dataclass(frozen=True)
class Plan:
    panel: Panel
    rule: RegressionRule
    theta: np.ndarray  # near the rule's fit to the sample, without weights
    scale: float
    estimand: str
    doubts: tuple[str, ...]


def ordinary_rows(sample: Sample) -> tuple[Rows, Target]:
    """The uniform rows inside the first fences, and what their targets look like."""
    rows, uniform = sample.rows, sample.uniform()
    inside = leverage.first_fences(uniform).reach(rows.numeric) <= 1
    ordinary = uniform.take(inside[: len(uniform)])
    return ordinary, describe(ordinary.target, rows.target[inside])


def wants_mean(problem: Problem, target: Target) -> bool:
    auto = problem.estimand == "auto" and problem.loss == "squared"
    return problem.estimand == "mean" or (auto and target.lumpy)


def make_plan(problem: Problem, theta: np.ndarray) -> Plan:
    """From the start `theta`."""
    ordinary, target = ordinary_rows(problem.sample)
    panel = replace(Panel.of(problem.sample), rounding=target.rounding)
    mean = wants_mean(problem, target)
    rule = RegressionRule(leverage.first_fences(problem.sample.uniform()), 1.0, Window.usual(1.0))
    fitter = _Fitter(panel.unweighted(), target, mean, rule, theta)
    fitter.find_effects()
    fitter.move_fences(1 if problem.sample.complete else _SHELL_ROWS)
    if not problem.sample.complete:
        fitter.extend_fences()
    doubts = target.doubts
    if not mean:
        fitter.choose_window(problem.loss)
        fitter.admit_far_rows()
        doubts += fitter.doubts(problem, ordinary)
    fitter.tighten_fences()
    return Plan(panel, fitter.rule, fitter.theta, fitter.scale, "mean" if mean else "bulk", doubts)


class _Fitter:
    """A rule and its fit to the sample, improved stage by stage."""

    def __init__(
        self, panel: Panel, target: Target, mean: bool, rule: RegressionRule, theta: np.ndarray
    ) -> None:
        self.panel, self.target, self.mean = panel, target, mean
        self.rule, self.theta, self.scale = rule, theta, np.inf
        self.first = rule.fences
        self._measure()

    def find_effects(self) -> None:
        """Fit the rows inside the fences, with care for levels that the start had too few of."""
        rows = self.panel.rows
        if not (len(rows.slots) or len(levels.tied_columns(rows))):
            self._refit()
            return
        inside = rows.take(self.rule.guard(rows)[0] > 0)
        for _ in range(_MAX_MOVES):
            before = self.scale
            self.theta = levels.recentre(inside, self.theta, self.scale)
            self._refit(leak=0.0 if self.mean else _LEAK)
            if self.scale > 0.9 * before:
                break
        if not self.mean:
            sizes = np.abs(inside.target - inside.dot(self.theta)) / self.scale
            self.rule = replace(self.rule, groups=noisy_groups(inside, sizes))
        self._refit()

    def move_fences(self, fewest: int) -> None:
        for _ in range(_MAX_MOVES):
            survey = self._survey()
            if (survey.reach <= 1).all():
                return
            if (fences := survey.widened(fewest)) is None:
                if (found := survey.with_clusters(self._covariance())) is None:
                    break
                fences, self.theta = found
            self.rule = replace(self.rule, fences=fences)
            self._refit()

    def extend_fences(self) -> None:
        if self.rule.fences is not self.first:
            self.rule = replace(
                self.rule, fences=self._survey().extended(self.first, self._covariance())
            )
            self._refit()

    def tighten_fences(self) -> None:
        """Rows that were inside still count a little, however hard the fences were."""
        old, new = self.rule.fences, self._survey().tightened(self.first)
        if (new.below < old.below).any() or (new.above < old.above).any():
            self.rule = replace(self.rule, fences=new, limit=max(self.rule.limit, _TIGHT_LIMIT))

    def choose_window(self, loss: str) -> None:
        end, corner = _BOUNDED_END * self.scale, _CORNER * self.scale
        if loss == "squared":
            residuals, voters = self._residuals(), self.panel.rows.take(self.voters)
            overlap = overlap_bias(voters, residuals / self.scale, self.gram, self.panel.unit)
            self.rule = replace(self.rule, window=most_precise(residuals, self.scale, overlap))
        elif loss == "huber":
            self.rule = replace(self.rule, window=Window(end, end, 0.5), clip=_HUBER * self.scale)
        else:
            self.rule = replace(
                self.rule, window=Window(end, end, 0.5), clip=corner, gain=1 / corner
            )

    def admit_far_rows(self) -> None:
        """Let rows past the fences count a little, unless they pull further than chance would."""
        rows, soft = self.panel.rows, replace(self.rule, limit=_LIMIT, clip=np.inf, gain=1.0)
        far = self.rule.guard(rows)[0] == 0
        terms, weights = soft.weighed_terms(rows.take(far), self.theta)
        if weights.any():
            votes = self.panel.votes[far]
            joint = self.gram + rows.take(far).gram(weights * votes)
            move = pseudo_inverse(joint) @ rows.take(far).tdot(terms.slope * votes)
            if move @ self.gram @ move > leverage.chance_bound(len(move)) * self.scale**2:
                soft = self.rule
        self.rule = replace(self.rule, limit=soft.limit)

    def doubts(self, problem: Problem, ordinary: Rows) -> tuple[str, ...]:
        target, doubts = self.target, []
        if not np.isnan(target.tie):
            doubts.append(
                f"Many targets are exactly {target.tie:g}, so the typical row says little of the "
                "others. Fit the mean: estimand='mean', with loss='squared'."
            )
        elif self.rule.groups is None and tighter_minority(
            Trial.of(ordinary, target.floor), self.theta
        ):
            doubts.append(
                "At least 30% of the rows follow another model far more closely than any follow "
                "this fit. If those are the clean ones, most rows are bad and the fit is wrong."
            )
        elif problem.estimand == "auto" and problem.loss == "squared" and (gap := self._skew()):
            doubts.append(
                f"The residuals are skewed: the fit describes the typical row, and the mean is "
                f"about {abs(gap):.3g} {'higher' if gap > 0 else 'lower'}. Set estimand='mean' "
                "to predict means and totals, or estimand='bulk' to keep this fit."
            )
        return tuple(doubts)

    def _skew(self) -> float:
        """The mean residual of all but the gross rows, if it is large and beyond chance, or 0."""
        residuals = self._residuals()
        tails = tail_window(residuals, residuals, self.target, self.panel.unit)
        kept = residuals[np.abs(residuals) < max(tails.below, tails.above)] / self.scale
        gap = float(kept.mean())
        return gap * self.scale * bool(abs(gap) > max(_MUCH, 4 * kept.std() / np.sqrt(len(kept))))

    def _refit(self, leak: float = 0.0) -> None:
        """Fit and measure the scale by turns, until the window stays as it is."""
        for _ in range(_MAX_MOVES):
            before = self.rule.window
            self.theta, self.gram, *_ = self.panel.settle(self.rule, self.theta, leak=leak)
            self._measure()
            ends = np.array([[w.below, w.above] for w in (before, self.rule.window)])
            if np.abs(np.log(ends[0] / ends[1])).max() < 0.1:
                break

    def _measure(self) -> None:
        panel, target = self.panel, self.target
        guard, self.stretch = self.rule.guard(panel.rows)
        inside, y = guard > 0, panel.rows.target
        residuals = panel.residuals(self.theta) / self.stretch
        tied = not np.isnan(target.tie)
        self.voters = inside & ((y != target.tie) if tied else panel.uniform)
        n_fitted = min(len(self.theta), int(self.voters.sum()) // 2)
        scale = noise_scale(residuals[self.voters], n_fitted, target.floor)
        # As in an MM fit, it never grows: a fit that gave way to bad rows would let in more.
        self.scale = scale if self.mean else min(scale, self.scale)
        window = Window.usual(self.scale)
        if self.mean:
            window = tail_window(residuals[inside], y[inside], target, panel.unit)
        self.rule = replace(self.rule, window=window)

    def _residuals(self) -> np.ndarray:
        return (self.panel.residuals(self.theta) / self.stretch)[self.voters]

    def _survey(self) -> leverage.Survey:
        scales = self.scale * self.stretch
        return leverage.Survey(self.panel.rows, self.rule.fences, self.theta, scales)

    def _covariance(self) -> np.ndarray:
        return self.scale**2 * pseudo_inverse(self.gram)
