"""Carrying sums over to a new schema."""

import numpy as np

from dask_mom._schema.schema import Schema


def change_of_basis(old: Schema, new: Schema) -> np.ndarray:
    """The matrix T for which ``A_new = A_old @ T`` on rows whose levels `old` knows.

    Columns are matched by name, and a new one was 0. Without an intercept, or with a design, the
    first levels must be the same.
    """
    places, change = {name: j for j, name in enumerate(new.names)}, np.zeros((old.width, new.width))
    own = [places[name] for name in old.layout.numeric]
    change[range(old.n_numeric), own] = old.spread / new.spread[own]
    change[-1, own] = old.shift / new.spread[own]
    change[-1, : new.n_numeric] -= new.shift / new.spread
    change[-1, -1] = 1.0
    for j, name in enumerate(old.names[old.n_numeric :], old.n_numeric):
        if name in places:
            change[j, places[name]] = 1.0
    for column, levels, was in zip(old.layout.coded, old.levels, old.slots, strict=True):
        slot = places.get(f"{column}={levels[0]}")
        if slot is not None:  # it was whatever the other levels left over
            change[list(was.values()), slot], change[-1, slot] = -1.0, 1.0
    return np.kron(change, np.eye(new.n_outputs))
