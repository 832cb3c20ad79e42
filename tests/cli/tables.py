import numpy as np
import pandas as pd


def sales(n=4000):
    """The price is 3 times the size, plus 2 in the south. Every 50th size is -9999."""
    rng = np.random.default_rng(0)
    size, region = rng.normal(10, 2, n), rng.choice(["north", "north", "south"], n)
    price = 3 * size + 2 * (region == "south") + rng.normal(size=n)
    size[::50], price[7] = -9999, np.nan
    return pd.DataFrame(
        {"order_id": [f"A{i}" for i in range(n)], "size": size, "region": region, "price": price}
    )
