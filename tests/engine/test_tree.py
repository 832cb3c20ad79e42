import operator

from hypothesis import given
from hypothesis import strategies as st

from dask_mom._engine.tree import Tree, merge


def bracket(left, right):
    return f"({left} {right})"


def tree_of(numbers, combine=bracket, leaf=str, n_leaves=None):
    tree = Tree(combine, n_leaves)
    for number in numbers:
        tree.add(number, leaf(number))
    return tree


@given(st.lists(st.integers(0, 70), min_size=1, unique=True), st.integers(1, 5))
def test_bracketing_does_not_depend_on_the_grouping(numbers, n_tasks):
    split = merge(*(tree_of(numbers[i::n_tasks]) for i in range(n_tasks)))
    assert split.result() == tree_of(sorted(numbers)).result()


@given(st.integers(1, 70), st.integers(1, 5))
def test_a_known_number_of_leaves_ends_as_one_value_whatever_the_grouping(n, n_tasks):
    split = merge(*(tree_of(range(i, n, n_tasks), n_leaves=n) for i in range(n_tasks)))
    assert list(split.nodes.values()) == [tree_of(range(n), n_leaves=n).result()]
    assert [int(leaf.strip("()")) for leaf in split.result().split()] == list(range(n))


def test_leaves_come_out_in_order_and_take_few_nodes():
    tree = tree_of(reversed(range(1000)), operator.add, lambda number: [number])
    assert tree.result() == list(range(1000))
    assert len(tree.nodes) <= 10


def test_none_stands_for_no_rows():
    assert tree_of(range(4), leaf=lambda number: number % 2 or None).result() == "(1 1)"
