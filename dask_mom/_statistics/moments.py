"""Each block's mean, variance or covariance, in a form that adds up over chunks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Moments:
    """Squares are summed about the block's own mean, so a large offset costs no digits."""

    count: np.ndarray  # (blocks, p)
    mean: np.ndarray  # (blocks, p); 0 where there is no value
    squares: np.ndarray | None  # (blocks, p) for variances, (blocks, p, p) for covariances

    @classmethod
    def of(cls, tile: np.ndarray, statistic: str) -> Moments:
        """`tile` has shape (rows, blocks, p), with NaN for no value."""
        present = ~np.isnan(tile)
        count = present.sum(axis=0)
        mean = np.where(present, tile, 0.0).sum(axis=0) / np.maximum(count, 1)
        if statistic == "mean":
            return cls(count, mean, None)
        centred = np.where(present, tile - mean, 0.0)
        if statistic == "variance":
            return cls(count, mean, np.einsum("rkp,rkp->kp", centred, centred))
        by_block = np.ascontiguousarray(centred.transpose(1, 0, 2))
        return cls(count, mean, by_block.transpose(0, 2, 1) @ by_block)

    def merge(self, other: Moments) -> Moments:
        """Block k of the result holds the rows of block k of both."""
        count = self.count + other.count
        share = other.count / np.maximum(count, 1)
        gap = other.mean - self.mean
        mean = self.mean + share * gap
        if self.squares is None or other.squares is None:
            return Moments(count, mean, None)
        weighted = self.count * share * gap
        between = weighted * gap if self.squares.ndim == 2 else weighted[:, :, None] * gap[:, None]
        return Moments(count, mean, self.squares + other.squares + between)

    def halved(self) -> Moments:
        """Half as many blocks, each twice as large."""
        return self._take(slice(0, None, 2)).merge(self._take(slice(1, None, 2)))

    def values(self) -> np.ndarray:
        """The statistic, of shape (blocks, entries); NaN where a block has too few values."""
        if self.squares is None:
            return np.where(self.count > 0, self.mean, np.nan)
        freedom = np.where(self.count > 1, self.count - 1, np.nan)
        if self.squares.ndim == 3:
            return self.squares.reshape(len(freedom), -1) / freedom[:, :1]
        return self.squares / freedom

    def _take(self, blocks: slice) -> Moments:
        squares = None if self.squares is None else self.squares[blocks]
        return Moments(self.count[blocks], self.mean[blocks], squares)
