"""What a fitted model must offer for its rows to be screened."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

if TYPE_CHECKING:
    from dask_mom._schema.chunk import Chunk
    from dask_mom._schema.schema import Schema
    from dask_mom._screening.profile import Profile

REASONS = ("ok", "good_leverage", "heavy_tail", "missing", "target", "bad_leverage", "feature")
OK, GOOD_LEVERAGE, HEAVY_TAIL, MISSING, TARGET, BAD_LEVERAGE, FEATURE = range(len(REASONS))
NO_COLUMN = -1


class Verdicts(NamedTuple):
    """One entry per row of a chunk."""

    score: np.ndarray  # float64, higher is worse
    reason: np.ndarray  # int8, indexes REASONS
    column: np.ndarray  # int32, indexes `column_names`; NO_COLUMN where nothing is to blame
    residual: np.ndarray  # float64; NaN without a target
    leverage: np.ndarray  # float64
    weight: np.ndarray  # float64, in the fit
    expected: np.ndarray  # float64, what the rest of the row suggests for a blamed number, or NaN

    def take(self, rows: np.ndarray | slice) -> Verdicts:
        return Verdicts(*(values[rows] for values in self))

    @property
    def is_outlier(self) -> np.ndarray:
        return self.reason >= TARGET


class Judge(Protocol):
    """A stored dataclass that scores each row on its own, whatever batch it comes in."""

    @property
    def schema(self) -> Schema: ...

    @property
    def profile(self) -> Profile:
        """The columns' usual sizes, against which a file is compared."""

    @property
    def threshold(self) -> float:
        """The automatic threshold."""

    def assess(self, chunk: Chunk, threshold: float) -> Verdicts:
        """Judge a chunk's rows. One is an outlier if ``score > threshold``.

        No target is missing. Nor is any feature, except under ``missing="keep"``.
        """


def column_names(schema: Schema) -> tuple[str, ...]:
    """What `Verdicts.column` counts: the numeric features, the coded ones, then the target."""
    layout = schema.layout
    target = layout.target or "y"
    while target in layout.features:
        target += "_"
    return (*layout.numeric, *layout.coded, target)
