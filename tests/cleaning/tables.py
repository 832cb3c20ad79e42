"""People, with an error of each kind that the cleaner knows."""

import numpy as np
import pandas as pd

CODES, FACTORS, TYPOS = np.arange(0, 2000, 40), np.arange(1, 2000, 25), [7, 8]


def people(n=2000):
    rng = np.random.default_rng(3)
    return pd.DataFrame(
        {
            "member_id": 2**60 + np.arange(n),
            "height": rng.normal(170, 9, n).round(1),
            "pulse": rng.normal(70, 8, n).round().astype(np.int16),
            "town": pd.Categorical(rng.choice(["Salisbury", "Leeds"], n)),
            "load": rng.normal(size=n).astype(np.float32),
        }
    )


def spoiled():
    table = people()
    table.loc[CODES, "pulse"] = -999
    table.loc[FACTORS, "height"] = (table["height"][FACTORS] / 100).round(3)
    table["town"] = table["town"].cat.add_categories(["Salisbery", "Leads"])
    table.loc[TYPOS, "town"] = (
        table["town"][TYPOS].map({"Salisbury": "Salisbery", "Leeds": "Leads"}).tolist()
    )
    return table


def expected(repair):
    table = people().astype({"pulse": "Int16", "town": spoiled()["town"].dtype})
    table.loc[CODES, "pulse"] = None
    if not repair:
        table.loc[FACTORS, "height"], table.loc[TYPOS, "town"] = None, None
    return table
