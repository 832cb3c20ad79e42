"""What a stream keeps between batches."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._compose.fit import Settings
from dask_mom._errors import DataError
from dask_mom._fit.problem import Fit
from dask_mom._judge.causes import File
from dask_mom._penalties import ElasticNet
from dask_mom._schema.chunk import Label
from dask_mom._schema.learn import ClassWeight, Designer
from dask_mom._schema.limits import MAX_HESSIAN
from dask_mom._schema.schema import Schema
from dask_mom._stream.pool import Pool
from dask_mom._stream.reservoir import Reservoir


@dataclass(frozen=True)
class Options:
    settings: Settings
    missing: str
    fit_intercept: bool
    class_weight: ClassWeight
    designer: Designer | None = None


@dataclass(frozen=True)
class Stream:
    """Before the first batch, it may describe an ordinary fit."""

    classes: tuple[Label, ...] | None = None  # as declared
    schema: Schema | None = None
    fit: Fit | None = None  # the reference fit's weighting, with the pool's theta
    alpha: float = 0.0  # the reference fit's
    reservoir: Reservoir | None = None
    pool: Pool | None = None
    refitted_at: int = 0  # rows in the stream when the reference fit was fitted
    n_batches: int = 0
    earlier_theta: np.ndarray | None = None  # of the ordinary fit, while that is the reference fit
    earlier_rows: int = 0
    n_dropped: int = 0
    #: What the batches that may yet be rejected are known by, with their numbers; and those that
    #: have been for good.
    recent: tuple[File, ...] = ()
    numbers: tuple[int, ...] = ()
    lost: tuple[File, ...] = ()

    def rejected(self) -> tuple[File, ...]:
        """The batches that count for nothing now."""
        runs = self.pool.rejected(self.fit.theta) if self.pool and self.fit else []
        pairs = zip(self.recent, self.numbers, strict=True)
        return (*self.lost, *(file for file, number in pairs if any(number in run for run in runs)))

    @property
    def n_rows(self) -> int:
        return self.earlier_rows + (self.reservoir.tally.n_rows if self.reservoir else 0)

    def current_alpha(self, settings: Settings) -> float:
        """A chosen alpha suited the reference fit's rows, and falls with the root of the rows."""
        if settings.alpha is not None:
            return settings.alpha
        assert self.reservoir is not None
        fitted = len(self.reservoir.drawn) if self.earlier_theta is None else self.earlier_rows
        return float(self.alpha * np.sqrt(fitted / self.n_rows))

    def penalty(self, settings: Settings) -> ElasticNet:
        assert self.schema is not None
        units = settings.units(self.schema)
        return ElasticNet.of(self.current_alpha(settings), settings.l1_ratio, units)


def check_size(schema: Schema) -> None:
    if (size := schema.width * schema.n_outputs) > MAX_HESSIAN:
        raise DataError(
            f"partial_fit takes up to {MAX_HESSIAN:,} coefficients, levels and classes "
            f"counted, and this model has {size:,}. Use fit, which also streams."
        )
