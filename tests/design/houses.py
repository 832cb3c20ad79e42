"""A table whose target needs a transform, a curve, an interaction and numbers that are levels."""

import numpy as np
import pandas as pd

FORMULA = "log(area) + bs(age, df=5) + region*size + C(zip)"


def houses(n=1500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "area": rng.uniform(30, 200, n),
            "age": rng.uniform(0, 80, n),
            "size": rng.normal(size=n),
            "region": rng.choice(["east", "north", "west"], n, p=[0.2, 0.5, 0.3]),
            "kind": rng.choice(["flat", "house"], n),
            "zip": rng.integers(100, 104, n),
            "base": rng.normal(size=n),
        }
    )
    return frame.assign(y=mean(frame) + 0.3 * rng.normal(size=n))


def mean(frame):
    slope = frame.region.map({"east": 1.0, "north": 0.5, "west": -0.5}).astype(float)
    return 2 * np.log(frame.area) + np.sin(frame.age / 20) + slope * frame["size"] + frame.zip % 2


def error(model, shift=0.0, **options):
    """The root mean square distance of new predictions from the truth."""
    new = houses(500, 99)
    return np.sqrt(np.mean((model.predict(new, **options) - mean(new) - shift) ** 2))


def with_gaps(frame):
    rng = np.random.default_rng(len(frame))
    holes = {name: frame[name].mask(rng.random(len(frame)) < 0.1) for name in ("age", "region")}
    return frame.assign(**holes)
