"""Losses on a pair of rows. A new one is a class with these three members."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import numpy as np


class PairLoss(Protocol):
    """A function of a pair's squared distance, and of whether its rows share a class."""

    @property
    def gross(self) -> float:
        """A pair whose loss is this far above the median pair's is taken to hold a bad row."""

    def value(self, squared: np.ndarray, same: np.ndarray) -> np.ndarray: ...

    def slope(self, squared: np.ndarray, same: np.ndarray) -> np.ndarray:
        """The derivative in `squared`."""


@dataclass(frozen=True)
class PairHinge:
    """Zero for rows of one class within a squared distance of 1, and of two classes beyond 3."""

    #: Only a pair of one class can lose this much: at twice the squared distance asked of two.
    gross: float = 5.0

    def value(self, squared: np.ndarray, same: np.ndarray) -> np.ndarray:
        return np.maximum(np.where(same, squared - 1, 3 - squared), 0.0)

    def slope(self, squared: np.ndarray, same: np.ndarray) -> np.ndarray:
        return np.where(same, 1.0, -1.0) * (self.value(squared, same) > 0)
