"""Results that derive from the user's Dask frame, so that they can be assigned to it.

Dask pairs the partitions of two frames only if they have one origin. Otherwise it joins them on the
index, which gives rows one another's results wherever the index repeats.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from typing import Any
from uuid import uuid4

import dask
import dask.dataframe as dd
import pandas as pd

from dask_mom._io.containers.lazy import _KEEP_PARTITIONS, bundle_chunk
from dask_mom._io.sides import cut, is_lazy
from dask_mom._io.source import Source
from dask_mom._schema.chunk import Chunk

_KEEP_OBJECTS = {"dataframe.convert-string": False}


def derived_frame(source: Source, function: Callable[[Chunk], Any], meta: pd.DataFrame) -> Any:
    """`function` of each partition; None if the target is a lazy collection of another origin."""
    whole, used, plan, sides, apart = source.given
    if any(is_lazy(sides[name]) for name in apart):
        return None
    series = {name: values for name, values in sides.items() if name not in apart}
    held = {name: sides[name] for name in apart}
    task = _Task(function, plan, list(used.columns), held, [0, *accumulate(source.sizes or ())])

    def derive(*inputs: Any, **roles: Any) -> Any:
        with dask.config.set(_KEEP_OBJECTS):
            return dd.map_partitions(task, *inputs, meta=meta, enforce_metadata=False, **roles)

    result = derive(used, *series.values(), beside=tuple(series))
    # Dask merges the files of which it reads few columns, which would renumber their rows.
    origin = _origin(whole)
    if _is_merged(result) and all(_origin(s)._name == origin._name for s in series.values()):
        result = derive(origin, within={role: values.name for role, values in series.items()})
    return None if held and _is_merged(result) else result


def _is_merged(frame: Any) -> bool:
    return frame.optimize().npartitions != frame.npartitions


def paired(function: Callable[[Any, Any], pd.DataFrame], frame: Any, results: Any) -> Any:
    """`function` of each partition of `frame`, and of the `results` for its rows."""
    meta = function(frame._meta, results._meta)
    with dask.config.set(_KEEP_OBJECTS | _KEEP_PARTITIONS):
        if frame.expr._name in {step._name for step in results.expr.walk()}:
            return dd.map_partitions(function, frame, results, meta=meta, enforce_metadata=False)
        pairs = map(dask.delayed(function, pure=False), frame.to_delayed(), results.to_delayed())
        return dd.from_delayed(list(pairs), meta, results.divisions, verify_meta=False)


def _origin(frame: Any) -> Any:
    """The frame from which these columns were chosen."""
    step = frame.expr
    while type(step).__name__ in ("Projection", "Drop"):
        step = step.frame
    return dd.DataFrame(step) if step.ndim == 2 else frame


class _Task:
    """Named at random, so that Dask does not hash the model inside it."""

    def __init__(
        self,
        function: Callable[[Chunk], Any],
        plan: Any,
        columns: list[Any],
        held: dict[str, Any],
        edges: list[int],
    ) -> None:
        self.function, self.plan, self.token = function, plan, uuid4().hex
        self.columns, self.held, self.edges = columns, held, edges

    def __call__(
        self,
        frame: Any,
        *series: Any,
        beside: tuple[str, ...] = (),
        within: dict[str, Any] | None = None,
        partition_info: Any = None,
    ) -> pd.DataFrame:
        """The target and weights come `beside` the frame, lie `within` it, or are held here."""
        number = partition_info["number"]
        own = {n: cut(values, *self.edges[number : number + 2]) for n, values in self.held.items()}
        joined = dict(zip(beside, series, strict=True))
        joined |= {role: frame[name] for role, name in (within or {}).items()}
        return self.function(bundle_chunk((frame[self.columns], joined), own, self.plan, number))

    def __dask_tokenize__(self) -> str:
        return self.token
