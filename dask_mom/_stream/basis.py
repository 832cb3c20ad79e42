"""Carrying a stream's sums over to a new schema."""

import numpy as np

from dask_mom._schema.schema import Schema


def change_of_basis(old: Schema, new: Schema) -> np.ndarray:
    """The matrix T for which ``A_new = A_old @ T`` on rows whose levels `old` knows.

    Without an intercept, the first levels must be the same.
    """
    p, change = old.n_numeric, np.zeros((old.width, new.width))
    change[range(p), range(p)] = old.spread / new.spread
    change[-1, :p] = (old.shift - new.shift) / new.spread
    change[-1, -1] = 1.0
    for levels, was, now in zip(old.levels, old.slots, new.slots, strict=True):
        for level, slot in now.items():
            if level in was:
                change[was[level], slot] = 1.0
            elif level == levels[0]:  # it was whatever the other levels left over
                change[list(was.values()), slot], change[-1, slot] = -1.0, 1.0
    return np.kron(change, np.eye(new.n_outputs))
