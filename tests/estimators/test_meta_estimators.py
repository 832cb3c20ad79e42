"""Inside scikit-learn's wrappers, a frame gives what its arrays give."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import StackingClassifier, StackingRegressor, VotingClassifier
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dask_mom import MOMClassifier, MOMRegressor
from tests.helpers import linear_data, logistic_data

HINGE = MOMClassifier(loss="hinge", alpha=0.01)
WRAPPERS = [
    TransformedTargetRegressor(MOMRegressor(), transformer=StandardScaler()),
    StackingRegressor([("mom", MOMRegressor())], MOMRegressor(), cv=2),
    StackingClassifier([("logistic", MOMClassifier()), ("hinge", HINGE)], MOMClassifier(), cv=2),
    VotingClassifier([("mom", MOMClassifier())]),
    CalibratedClassifierCV(HINGE, cv=2),
    CalibratedClassifierCV(MOMClassifier(), method="isotonic", cv=2, ensemble=False),
    OneVsRestClassifier(HINGE),
    make_pipeline(StandardScaler().set_output(transform="pandas"), MOMRegressor()),
]


@pytest.mark.parametrize("wrapper", WRAPPERS, ids=lambda wrapper: type(wrapper).__name__)
def test_a_frame_gives_what_its_arrays_give(wrapper):
    X, y, _ = (logistic_data if is_classifier(wrapper) else linear_data)(300, d=2)
    index = np.arange(300)[::-1] + 10  # no label is its row's position
    frame = pd.DataFrame(X, index, ["a", "b"])
    model = clone(wrapper).fit(frame, pd.Series(y, index))
    wanted = clone(wrapper).fit(X, y).predict(X)
    np.testing.assert_allclose(model.predict(frame), wanted, atol=1e-6)
    assert model.score(frame, y) > 0.7
