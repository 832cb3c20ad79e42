import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dask_mom._blocks import SHUFFLES, chunk_blocks, derive_key, draw_blocks, random_labels


def labels_by_chunk(partition):
    pieces = map(partition.piece, range(len(partition.counts)))
    return [piece.first + piece.labels() for piece in pieces]


def numpy_labels(n_rows, n_blocks, key):
    def turn(place, by, key, length):
        mixed = (by + key).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
        mixed = ((mixed ^ (mixed >> 32)) * np.uint64(0xBF58476D1CE4E5B9)) >> 32
        return (place + (mixed.astype(np.int64) * length >> 32)) % length

    line, column = np.divmod((np.arange(n_rows) + key) % n_rows, n_blocks)
    depth = n_rows // n_blocks
    turned = turn(column, line, key, n_blocks)
    turned = turn(turned, turn(line, turned, key >> 1, depth), key >> 2, n_blocks)
    return np.where(line < depth, turned, column)


@pytest.mark.parametrize(("n_rows", "n_blocks"), [(1, 1), (204, 10), (1000, 49), (999, 999)])
def test_the_kernel_matches_numpy(n_rows, n_blocks):
    key = derive_key(n_rows)
    expected = numpy_labels(n_rows, n_blocks, key)
    np.testing.assert_array_equal(random_labels(n_rows, n_blocks, key), expected)


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 60), min_size=1, max_size=12), st.data())
def test_blocks_have_their_stated_sizes_and_holders(counts, data):
    counts = np.array(counts)
    n_blocks = data.draw(st.integers(1, int(counts.sum())))
    shuffle = data.draw(st.sampled_from(SHUFFLES))
    partition = draw_blocks(counts, n_blocks, shuffle, derive_key(n_blocks))
    labels = labels_by_chunk(partition)
    sizes = np.bincount(np.concatenate(labels), minlength=n_blocks)
    np.testing.assert_array_equal(sizes, partition.sizes(np.arange(n_blocks)))
    assert sizes.min() >= 1
    assert shuffle == "within" or np.ptp(sizes) <= 1
    block = data.draw(st.integers(0, n_blocks - 1))
    holding = {chunk for chunk, found in enumerate(labels) if block in found}
    named = set(partition.holders(np.array([block])))
    assert holding == named if shuffle == "none" else holding <= named


@pytest.mark.parametrize("shuffle", ["none", "global"])
def test_fixed_and_global_blocks_do_not_depend_on_the_chunks(shuffle):
    whole, cut = (draw_blocks(np.array(c), 7, shuffle, 5) for c in ([100], [13, 1, 50, 36]))
    np.testing.assert_array_equal(labels_by_chunk(whole)[0], np.concatenate(labels_by_chunk(cut)))


def test_within_keeps_small_blocks_in_one_chunk_and_gives_a_tiny_chunk_none_of_its_own():
    partition = draw_blocks(np.array([250, 1, 250, 500]), 20, "within", 1)
    assert partition.holders(np.array([19])) == [3]
    assert partition.sizes(np.arange(20)).min() == 50


def test_within_pools_chunks_afresh_where_blocks_are_fewer():
    partitions = [draw_blocks(np.full(12, 10), 4, "within", key) for key in range(5)]
    holders = {tuple(partition.holders(np.array([0]))) for partition in partitions}
    assert len(holders) > 1
    assert {len(chunks) for chunks in holders} == {3}


def test_chunks_are_blocks():
    labels = labels_by_chunk(chunk_blocks(np.array([2, 1, 3])))
    assert np.concatenate(labels).tolist() == [0, 0, 1, 2, 2, 2]


@pytest.mark.parametrize("n_blocks", [2, 10, 25])
def test_any_two_rows_meet_about_equally_often(n_blocks):
    labels = np.array([random_labels(103, n_blocks, derive_key(0, i)) for i in range(3000)])
    together = (labels[:, :, None] == labels[:, None, :]).mean(axis=0)[np.triu_indices(103, 1)]
    assert 0.6 < together.min() / together.mean() < together.max() / together.mean() < 1.5
