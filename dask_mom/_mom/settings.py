"""The settings of MOM rounds, and the combinations that make sense."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dask_mom._families import Family

#: Every task of a global shuffle returns a partial sum for each block.
MAX_GLOBAL_BLOCKS = 100_000
#: The blocks that stand in for all. If 40% of all are bad, so is their median in 1 round of 2,000;
#: if 25% are, which `n_blocks="auto"` allows, in less than 1 of 10**16 (binomial tails).
POLLED = 256
LARGE_TABLE = 100_000  # rows; below, a round over all of them takes a few milliseconds


@dataclass(frozen=True)
class RoundSettings:
    solver: str = "gd"
    objective: str = "minmax"
    n_blocks: int | str = "auto"
    shuffle: str = "within"
    band: float = 0.0
    subsample: bool = True


def check(settings: RoundSettings, family: Family, has_l1: bool) -> None:
    """Raise a ValueError that names the setting, or the pair of settings, that cannot work."""
    if settings.band >= 1:
        raise ValueError("band=1 would let every block take part, bad ones too; it must be below 1")
    solver, n_blocks, shuffle = settings.solver, settings.n_blocks, settings.shuffle
    if solver == "gd" and has_l1:
        raise ValueError(
            "solver='gd' cannot take an L1 penalty (alpha > 0 and l1_ratio > 0), which has no "
            "gradient at zero; use solver='proximal', 'admm' or 'subgradient', or l1_ratio=0"
        )
    if solver == "admm" and not family.smooth:
        raise ValueError(
            f"solver='admm' needs a quadratic model, and loss={family.name!r} has none; "
            "use solver='proximal' or 'subgradient'"
        )
    if n_blocks == "lepski" and family.estimand is None:
        raise ValueError(
            f"n_blocks='lepski' needs a residual scale, which loss={family.name!r} does not have; "
            "use n_blocks='auto' or MOMSearchCV"
        )
    if n_blocks == "chunks" and shuffle == "global":
        raise ValueError("n_blocks='chunks' keeps the blocks fixed, so shuffle cannot be 'global'")
    if shuffle == "global" and not isinstance(n_blocks, str) and n_blocks > MAX_GLOBAL_BLOCKS:
        raise ValueError(
            f"shuffle='global' allows at most {MAX_GLOBAL_BLOCKS:,} blocks, not "
            f"n_blocks={n_blocks}; use shuffle='within'"
        )


def most_blocks(settings: RoundSettings, counts: np.ndarray) -> int:
    n_rows = int(counts.sum())
    return min(n_rows, MAX_GLOBAL_BLOCKS) if settings.shuffle == "global" else n_rows
