"""A reduction whose result does not depend on how the work was split."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any


class Tree:
    """Values at numbered leaves, combined along the binary tree over the numbers.

    Two nodes combine as soon as both are present, whichever task computed them. Rounding is so the
    same for every grouping, and a run of n leaves is held in about log n values. Given
    `n_leaves`, the last node waits for no sibling, so the whole tree ends as one value.
    """

    def __init__(self, combine: Callable[[Any, Any], Any], n_leaves: int | None = None) -> None:
        self.combine, self.n_leaves = combine, n_leaves
        self.nodes: dict[tuple[int, int], Any] = {}
        self.missed: list[int] = []  # parts that a task could not read by itself

    def add(self, number: int, value: Any, height: int = 0) -> None:
        while (height, number ^ 1) in self.nodes or self._is_last(number, height):
            sibling = self.nodes.pop((height, number ^ 1), None)
            value = self.join(sibling, value) if number & 1 else self.join(value, sibling)
            height, number = height + 1, number >> 1
        self.nodes[height, number] = value

    def _is_last(self, number: int, height: int) -> bool:
        """Whether the node is below the root, and its sibling would start past the last leaf."""
        return self.n_leaves is not None and number > 0 and (number ^ 1) << height >= self.n_leaves

    def join(self, left: Any, right: Any) -> Any:
        """`combine`, with None standing for no rows."""
        if left is None or right is None:
            return right if left is None else left
        return self.combine(left, right)

    def result(self) -> Any:
        places = sorted(self.nodes, key=lambda place: place[1] << place[0])
        return reduce(self.join, (self.nodes[place] for place in places), None)


def merge(*trees: Tree) -> Tree:
    merged = Tree(trees[0].combine, trees[0].n_leaves)
    for tree in trees:
        merged.missed += tree.missed
        for (height, number), value in tree.nodes.items():
            merged.add(number, value, height)
    return merged


def gathered(tasks: list[Any], merger: Callable[..., Any], fan_in: int, most: int) -> list[Any]:
    """At most `most` tasks, which merge the trees of these. `merger` makes one task of several."""
    while len(tasks) > most:
        tasks = [merger(*tasks[start : start + fan_in]) for start in range(0, len(tasks), fan_in)]
    return tasks
