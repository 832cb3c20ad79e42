"""What every input becomes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from dask_mom._schema.chunk import Chunk, Layout

if TYPE_CHECKING:
    from dask.delayed import Delayed

#: Where the readers choose a chunk's size, it holds about this many values: 16 MB of float64.
CHUNK_VALUES = 2**21
#: A chunk also ends at about so many bytes of text, which takes twice that while it is decoded.
CHUNK_BYTES = 4 * CHUNK_VALUES

#: Reads one part, and gives the same chunks on every call. It is small and can be pickled, unless
#: the source is in memory. A part is one chunk, except where a unit of storage is too large to hold
#: and can only be read from its start, such as a CSV file or a huge row group.
Reader = Callable[[], Iterable[Chunk]]


@dataclass(frozen=True)
class Source:
    """A table as an ordered list of parts that can be read independently."""

    layout: Layout
    parts: Sequence[Reader] | Sequence[Delayed]  # a Delayed computes to one Chunk
    kind: Literal["numpy", "pandas", "arrow", "dask_array", "dask_frame", "zarr", "table"]
    n_rows: int | None = None  # missing rows included; None where only reading would tell
    sizes: Sequence[int] | None = None  # the rows in each part, where they are known
    index: Any = None  # a pandas frame's index; an empty one of the right type for a Dask frame
    columns: tuple[str, ...] = ()  # all that the input names, whether or not they are read
    file_names: tuple[str, ...] = ()  # as users see them
    id_dtype: Any = None  # the pandas dtype of the chunks' IDs, where an ID column was asked for
    divisions: tuple[Any, ...] | None = None  # the index at the parts' edges, as Dask states it
    given: Any = None  # a Dask frame, its needed columns, their plan, the sides, those not in step
    frame: Any = None  # a Dask frame that holds every needed column, and the plan that reads it
    files: tuple[Any, ...] = ()  # the Locations of the files read, and of their folders or globs
    largest: tuple[str, int] | None = None  # the file with the largest row group, and its bytes

    @property
    def in_memory(self) -> bool:
        """Whether this process already holds the data, so that its threads do the work."""
        return self.kind in ("numpy", "pandas", "arrow")
