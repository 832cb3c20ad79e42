"""What a cause of error offers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from dask_mom._judge.cells import Cells

if TYPE_CHECKING:
    from dask_mom._judge.evidence import Evidence, Proposal


@dataclass(frozen=True)
class Cause:
    """One thing that went wrong in one column. The class looks for it, and an instance finds its
    cells in any rows."""

    column: int

    name: ClassVar[str]
    coded: ClassVar[bool] = False  # whether it is of a column of labels, and not of numbers

    @classmethod
    def in_order(cls, evidence: Evidence, columns: list[int]) -> list[int]:
        """The order in which to examine these columns."""
        return columns

    @classmethod
    def propose(cls, evidence: Evidence, column: int) -> Iterator[Proposal]:
        """What the sample suggests for a column. The shared test decides on each proposal
        before the next is asked for, and the cells of one that passes are blank from then on."""
        yield from ()

    def cells(self, cells: Cells) -> np.ndarray:
        """A mask of the rows whose cell is wrong for this cause. By default, it is in `spans`."""
        values, found = cells.column(self.column), np.zeros(len(cells), dtype=bool)
        for low, high in self.spans:
            found |= (values >= low) & (values <= high)
        return found

    def describe(self, names: list[str]) -> str:
        """What is wrong, as the end of a sentence that starts "In 12 rows, "."""
        raise NotImplementedError

    def undo(self, cells: Cells, column: int) -> np.ndarray | None:
        """What the wrong cells in one of its `columns` should be, if that can be known."""
        return None

    @property
    def columns(self) -> tuple[int, ...]:
        return (self.column,)

    @property
    def value(self) -> float:
        """The code or the factor."""
        return np.nan

    @property
    def spared(self) -> tuple[float, float] | None:
        """For a cause that needs no other cell, the bounds within which it finds none."""
        return None

    @property
    def spans(self) -> list[tuple[float, float]]:
        """For such a cause, the closed ranges of the values that it finds."""
        low, high = self.spared or (-np.inf, np.inf)
        below, above = np.nextafter([low, high], [-np.inf, np.inf]).tolist()
        return [(-np.inf, below)] * bool(low > -np.inf) + [(above, np.inf)] * bool(high < np.inf)

    @property
    def sure(self) -> tuple[float, float] | None:
        """Bounds within which it finds no cell, whatever the rest of the row. They let most rows
        pass without a closer look."""
        return self.spared

    @property
    def is_doubtful(self) -> bool:
        """Whether its cells may be right after all. They then cost no row."""
        return False
