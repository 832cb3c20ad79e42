import numpy as np
import pytest
from scipy import sparse

from dask_mom._schema.census import Census
from dask_mom._schema.chunk import Chunk, Coded, Layout
from dask_mom._schema.rows import encode
from dask_mom._schema.schema import Schema

RNG = np.random.default_rng(0)
WIDE = RNG.normal(size=(5000, 6))
FORMS = {
    "C": WIDE[:, :3].copy(),
    "F": np.asfortranarray(WIDE[:, :3]),
    "columns of C": WIDE[:, 1:4],
    "rows of F": np.asfortranarray(WIDE[:, :3])[100:3000],
    "every other": WIDE[::-2, ::2],
    "float32": WIDE[:, :3].astype(np.float32),
    "one row": np.asfortranarray(WIDE[:, :3])[:1],
}
LAYOUT = Layout(("a", "town", "b", "c"), coded=("town",))
SCHEMA = Schema(
    LAYOUT, np.array([1.0, 2, 3]), np.array([2.0, 1, 4]), np.zeros(3, bool), (("x", "y", "z"),)
)


@pytest.mark.parametrize("form", [*FORMS, "sparse"])
@pytest.mark.parametrize("outputs", [(), (3,)])
def test_products_match_the_explicit_design(form, outputs):
    x = FORMS.get(form, FORMS["C"])
    codes = RNG.integers(3, size=len(x)).astype(np.int32)
    matrix = sparse.csr_array(x) if form == "sparse" else x
    rows = encode(Chunk(matrix, (Coded(codes, ("z", "x", "y")),)), SCHEMA)
    design = np.c_[(x - SCHEMA.centre) / SCHEMA.spread, codes == 2, codes == 0, np.ones(len(x))]
    theta, v = RNG.normal(size=(6, *outputs)), RNG.normal(size=(len(x), *outputs))
    w = RNG.normal(size=len(x))
    np.testing.assert_allclose(rows.dense(), design)
    np.testing.assert_allclose(rows.dot(theta), design @ theta, atol=1e-12)
    np.testing.assert_allclose(rows.tdot(v), design.T @ v, atol=1e-9)
    np.testing.assert_allclose(rows.gram(w), (design.T * w) @ design, atol=1e-9)
    np.testing.assert_allclose(rows.sparse_gram(w).toarray(), rows.gram(w), atol=1e-9)
    np.testing.assert_allclose(rows.squares(w), w @ design**2, atol=1e-9)
    slopes, intercept = SCHEMA.to_user(theta)
    in_user_order = np.c_[x[:, 0], design[:, 3:5], x[:, 1:]]
    np.testing.assert_allclose(in_user_order @ slopes.T + intercept, design @ theta, atol=1e-12)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("poison", [0.0, np.nan, -np.inf])
def test_census_matches_numpy(form, poison):
    x = np.round(FORMS[form])
    x[-1, -1] = poison
    usual, first = np.array([0.0, 1, 0]), x[0].astype(float)
    hashes, gaps, unusual, varied, _ = Census.of(x, usual)
    assert hashes.tolist() == Census.of(np.array(x, float, order="C")).hashes.tolist()
    assert gaps.tolist() == (~np.isfinite(x)).sum(axis=0).tolist()
    assert unusual.tolist() == (x != usual).sum(axis=0).tolist()
    assert varied.tolist() == (x != first).any(axis=0).tolist()
