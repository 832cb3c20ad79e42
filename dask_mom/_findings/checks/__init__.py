"""The checks of a file against its history, one class each.

A new check subclasses `Check`, is listed here, and has its name in `finding.CHECKS`.
"""

from dask_mom._findings.checks.base import Check
from dask_mom._findings.checks.cells import Nulls, RepeatedKeys, Stuck
from dask_mom._findings.checks.levels import NewLevels, Shares
from dask_mom._findings.checks.numbers import Centre, Residual, Spread
from dask_mom._findings.checks.period import Lag, Sequence, Span
from dask_mom._findings.checks.rows import Duplicates, MostlyFlagged, Quotes, Redelivery, RowCount

#: In the order of their findings: what explains others comes before them.
REGISTRY: tuple[type[Check], ...] = (
    Quotes,
    Redelivery,
    Duplicates,
    Lag,
    Sequence,
    RowCount,
    Span,
    Nulls,
    Stuck,
    RepeatedKeys,
    NewLevels,
    Shares,
    Centre,
    Spread,
    Residual,
    MostlyFlagged,
)
