import dask.array as da
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from dask_mom import MOMClassifier, MOMRegressor
from tests.helpers import CountingArray, linear_data, logistic_data


def test_one_lazy_read_ranks_the_rows():
    X, y, _ = linear_data(100_000, bad=0.01)
    counted = CountingArray(X, 20_000)
    counts = MOMRegressor().fit(X, y).selection_counts(counted.array, y)
    assert counted.passes == 0
    assert roc_auc_score(y != 300, counts.compute()) > 0.99
    assert counted.passes == 1


@pytest.mark.parametrize("options", [{"along_fit": True}, {"band": 0, "n_rounds": 3000}, {}])
@pytest.mark.parametrize(
    ("kind", "data"), [(MOMRegressor, linear_data), (MOMClassifier, logistic_data)]
)
def test_bad_rows_score_below_nearly_all_clean_ones(kind, data, options):
    X, y, _ = data(300, bad=0.02)
    bad = np.abs(X[:, 0]) > 8
    counts = kind(n_blocks=30, refine=False).fit(X, y).selection_counts(X, y, **options)
    assert np.mean(counts[~bad] > counts[bad].max()) >= 0.95


def test_a_cluster_counts_as_threads_do(client):
    X, y, _ = linear_data(5000, bad=0.01)
    counts = MOMRegressor().fit(X, y).selection_counts(da.from_array(X, (1000, -1)), y)
    np.testing.assert_array_equal(counts.compute(), counts.compute(scheduler="threads"))


def test_a_fit_without_rounds_has_none_to_replay():
    X, y, _ = linear_data()
    with pytest.raises(ValueError, match="this fit ran none"):
        MOMRegressor().fit(X, y).selection_counts(X, y, along_fit=True)
