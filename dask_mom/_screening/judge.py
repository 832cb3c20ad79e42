"""What a fitted model must offer for its rows to be screened."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from dask_mom._judge import verdicts
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge

if TYPE_CHECKING:
    from dask_mom._schema.chunk import Chunk
    from dask_mom._schema.schema import Schema

REASONS = ("ok", "good_leverage", "heavy_tail", "missing", "target", "bad_leverage", "feature")
OK, GOOD_LEVERAGE, HEAVY_TAIL, MISSING, TARGET, BAD_LEVERAGE, FEATURE = range(len(REASONS))
CAUSES = ("code", "factor", "sign", "swap", "label", "file", "far")
CODE, FACTOR, SIGN, SWAP, LABEL, FILE, FAR = range(len(CAUSES))
NO_COLUMN = NO_CAUSE = -1


class Verdicts(NamedTuple):
    """One entry per row of a chunk."""

    score: np.ndarray  # float64, higher is worse
    reason: np.ndarray  # int8, indexes REASONS
    column: np.ndarray  # int32, indexes `column_names`; NO_COLUMN where nothing is to blame
    residual: np.ndarray  # float64; NaN without a target
    leverage: np.ndarray  # float64
    weight: np.ndarray  # float64, in the fit
    expected: np.ndarray  # float64, what the rest of the row suggests for a blamed number, or NaN
    cause: np.ndarray  # int8, indexes `cause_names`; NO_CAUSE on a good row

    def take(self, rows: np.ndarray | slice) -> Verdicts:
        return Verdicts(*(values[rows] for values in self))

    @property
    def is_outlier(self) -> np.ndarray:
        return self.reason >= TARGET


class Assessor(Protocol):
    """A stored dataclass that scores each row on its own, whatever batch it comes in."""

    @property
    def schema(self) -> Schema: ...

    @property
    def judge(self) -> Judge: ...

    @property
    def threshold(self) -> float:
        """The automatic threshold."""

    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        """Judge a chunk's rows. One is an outlier if ``score > threshold``.

        No target is missing. Nor is any feature, except under ``missing="keep"``.
        """


def column_names(schema: Schema) -> tuple[str, ...]:
    """What `Verdicts.column` counts: the numeric features, the coded ones, then the target."""
    names, p = verdicts.column_names(schema), schema.n_numeric
    return (*names[:p], *names[p + 2 :], names[p])


def cause_names(judge: Judge) -> tuple[str, ...]:
    """What `Verdicts.cause` counts: CAUSES, then any others that the judge has."""
    return tuple(dict.fromkeys([*CAUSES, *verdicts.cause_names(judge)]))


def screened_columns(schema: Schema, columns: np.ndarray) -> np.ndarray:
    """From the judge's numbers of columns to those of `column_names`. An offset counts as the
    target."""
    p = schema.n_numeric
    return np.select(
        [columns < p, columns >= p + 2], [columns, columns - 2], p + len(schema.levels)
    )


def explained(
    judge: Judge, cells: Cells, scores: verdicts.Scores, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `column`, `cause` and `expected` of the rows' verdicts."""
    column, cause = np.full(len(cells), NO_COLUMN, np.int32), np.full(len(cells), NO_CAUSE, np.int8)
    expected = np.full(len(cells), np.nan)
    if len(rows := np.flatnonzero(scores.score > threshold)):
        found, names = verdicts.blame(judge, cells, scores, rows), cause_names(judge)
        cause[rows] = np.array([names.index(n) for n in verdicts.cause_names(judge)])[found.cause]
        column[rows], expected[rows] = screened_columns(judge.schema, found.column), found.expected
    return column, cause, expected
