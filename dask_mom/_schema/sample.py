"""The bounded random sample of a table, on which every choice of a fit is made."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from dask_mom._schema.chunk import Chunk
from dask_mom._schema.rows import Rows


@dataclass(frozen=True)
class Sample:
    """A uniform sample in random order, then extra rows of whatever is rare.

    Rare are: a level, a class, and the values other than the usual one in a column or target that
    is almost constant. Any sum over the table is estimated by the sum over `rows`, weighted by
    `expansion`. Any prefix of the first `n_uniform` rows is a uniform sample too.
    """

    rows: Rows
    n_uniform: int
    expansion: np.ndarray  # (m,) how many of the table's rows each one stands for
    chunks: np.ndarray  # (m,) the chunk that each came from
    positions: np.ndarray  # (m,) its number among the table's usable rows
    n_rows: int  # usable rows in the table
    raw: Chunk | None = None  # the same rows as they were read, where a scan drew them

    @property
    def complete(self) -> bool:
        """Whether it holds the whole table, so that a fit needs no further pass."""
        return len(self.rows) == self.n_rows

    @property
    def of_cells(self) -> Sample:
        """The same sample of the input's own columns."""
        return replace(self, rows=self.rows.raw)

    def defined(self) -> Sample:
        """Without the rows in which a term has no value."""
        if self.rows.undefined is None:
            return self
        lost = self.rows.undefined >= 0
        return self.without(lost, round(self.expansion[lost].sum()))

    def uniform(self, limit: int | None = None) -> Rows:
        """At most `limit` uniformly drawn rows."""
        return self.rows.take(slice(min(self.n_uniform, limit or self.n_uniform)))

    def thinned(self, limit: int) -> tuple[np.ndarray, np.ndarray]:
        """The places of the first `limit` uniform rows and all rare ones, and their expansion."""
        common = self.expansion >= self.expansion[: self.n_uniform].max() * (1 - 1e-9)
        common[self.n_uniform :] = False
        chosen = np.flatnonzero(~common | (np.cumsum(common) <= limit))
        stretch = max(common.sum() / limit, 1.0)
        return chosen, np.where(common, stretch * self.expansion, self.expansion)[chosen]

    def without(self, dropped: np.ndarray, n_rows: int) -> Sample:
        """The sample of a table that has lost `n_rows` rows, those under the mask among them."""
        kept = ~dropped
        return Sample(
            self.rows.take(kept),
            int(kept[: self.n_uniform].sum()),
            self.expansion[kept],
            self.chunks[kept],
            self.positions[kept],
            self.n_rows - n_rows,
            None if self.raw is None else self.raw.take(np.flatnonzero(kept)),
        )
