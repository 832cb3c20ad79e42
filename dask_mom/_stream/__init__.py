"""Fitting batches that are seen once, in constant memory.

A reservoir sample of the whole stream is refitted robustly whenever the stream has grown by a
quarter. That reference fit says which rows are bad. Every batch then leaves a quadratic of its
good rows' loss in a pool, whose minimum is the model. If a refit shows that the pool was built
around the wrong model, as after a bad first batch, the pool starts again from the reservoir.
"""

from dask_mom._stream.advance import advance
from dask_mom._stream.state import Options, Stream, check_size

__all__ = ["Options", "Stream", "advance", "check_size"]
