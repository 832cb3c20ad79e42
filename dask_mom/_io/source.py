"""What every input becomes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from dask_mom._schema.chunk import Chunk, Layout

if TYPE_CHECKING:
    from dask.delayed import Delayed

#: Reads one part, and gives the same chunks on every call. It is small and can be pickled, unless
#: the source is in memory. A part is one chunk, except where a unit of storage is too large to hold
#: and can only be read from its start, such as a CSV file or a huge row group.
Reader = Callable[[], Iterable[Chunk]]


@dataclass(frozen=True)
class Source:
    """A table as an ordered list of parts that can be read independently."""

    layout: Layout
    parts: Sequence[Reader] | Sequence[Delayed]  # a Delayed computes to one Chunk
    kind: Literal["numpy", "pandas", "dask_array", "dask_frame", "zarr", "table"]
    n_rows: int | None = None  # missing rows included; None where only reading would tell

    @property
    def in_memory(self) -> bool:
        """Whether this process already holds the data, so that its threads do the work."""
        return self.kind in ("numpy", "pandas")
