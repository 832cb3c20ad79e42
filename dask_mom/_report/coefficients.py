"""What the page says of a linear model: its coefficients, and what they are measured against."""

from __future__ import annotations

from typing import Any

import numpy as np

from dask_mom._findings.wording import distinct, label

_SHOWN, _TERM_LENGTH = 100, 70


def coefficients(model: Any) -> dict[str, Any]:
    summary = model.summary()
    table = summary.table
    # The clearest effects are those furthest from 0 in standard errors, or else the largest.
    sizes = (table["coef"] / table["std_err"].fillna(1.0)).abs().fillna(0.0).to_numpy()
    shown = table.iloc[np.sort(np.argsort(-sizes, kind="stable")[:_SHOWN])]
    terms = [": ".join(map(str, key)) if isinstance(key, tuple) else key for key in shown.index]
    names = distinct(terms, _TERM_LENGTH)
    rows = zip(terms, shown.to_dict("records"), strict=True)
    return {
        "summary": summary,
        "n_coefficients": len(table),
        "rows": [{"term": names[term], **row} for term, row in rows],
        "has_errors": bool(table["std_err"].notna().any()),
        "target": _target(model),
        "references": _references(model, {*shown.index.get_level_values("term")}),
    }


def _target(model: Any) -> str:
    name, classes = model._schema.raw.layout.target or "the target", model._schema.classes
    if classes is None:
        return f"The model predicts {name}."
    if len(classes) > 2:
        return f"The model predicts {name}. Each term begins with the class that it bears on."
    first, second = map(label, classes)
    return f"The model predicts {name}: a positive coefficient favours {second} over {first}."


def _references(model: Any, shown: set[str]) -> list[tuple[str, str]]:
    """Each column of levels among the `shown` terms, with the level that has no coefficient."""
    raw, terms, found = model._schema.raw, set(model.coef_names_), []
    for name, levels in zip(raw.layout.coded, raw.levels, strict=True):
        own = {f"{name}={level}": level for level in levels}
        absent = [level for term, level in own.items() if term not in terms]
        if len(absent) == 1 and not shown.isdisjoint(own):
            found.append((name, label(absent[0])))
    return found
