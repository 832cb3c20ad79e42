"""From a linear estimator's parameters to a solver's settings."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from dask_mom import _mom as rounds
from dask_mom._compose.fit import Settings
from dask_mom._estimators import parameters as check
from dask_mom._families import REGRESSION, Family

SOLVERS = ("auto", "gd", "subgradient", "proximal", "admm")
#: The parameters of a single loss: its name, and their range.
_OF_A_FAMILY = {"power": ("tweedie", 1.0, 2.0), "quantile": ("quantile", 1e-9, 1 - 1e-9)}
_ON_THE_SAMPLE = rounds.RoundSettings("auto", "minmax", "auto", "within", 0.0)


def resolve(params: Mapping[str, Any], losses: Mapping[str, type[Family]]) -> Settings:
    """Raises ValueError for a bad value, and for one that the others would make meaningless."""
    family = _family(params, losses)
    alpha = check.number_or_auto("alpha", params["alpha"])
    l1_ratio = check.number("l1_ratio", params.get("l1_ratio", 1.0), 1.0)
    refine = check.flag("refine", params["refine"])
    check.flag("fit_intercept", params["fit_intercept"])
    return Settings(
        family=family,
        trust=check.trust(params["trust"]),
        alpha=alpha,
        l1_ratio=l1_ratio,
        standardize=check.flag("standardize", params["standardize"]),
        rounds=_rounds(params, family, alpha != 0, l1_ratio, refine),
        refine=refine,
        estimand=_estimand(params.get("estimand", "auto"), family, refine),
        max_iter=check.count_or_auto("max_iter", params["max_iter"]),
        tol=check.number_or_auto("tol", params["tol"]),
        seed=check.seed(params["random_state"]),
    )


def _family(params: Mapping[str, Any], losses: Mapping[str, type[Family]]) -> Family:
    loss = check.choice("loss", params.get("loss", "squared"), losses)
    own = {}
    for name, (owner, low, high) in _OF_A_FAMILY.items():
        usual = getattr(REGRESSION[owner], name)
        value = params.get(name, usual)
        if not (isinstance(value, Real) and low <= float(value) <= high):
            raise ValueError(f"{name} must lie between {low:.0f} and {high:.0f}, got {value!r}.")
        if loss == owner:
            own[name] = float(value)
        elif value != usual:
            raise ValueError(f"{name}={value!r} needs loss={owner!r}, not loss={loss!r}.")
    return losses[loss](**own)


def _rounds(
    params: Mapping[str, Any], family: Family, penalised: bool, l1_ratio: float, refine: bool
) -> rounds.RoundSettings | None:
    solver = check.choice("solver", params["solver"], SOLVERS)
    others = (
        check.choice("objective", params["objective"], ("minmax", "min")),
        check.count_or_word("n_blocks", params["n_blocks"], ("auto", "lepski", "chunks")),
        check.choice("shuffle", params["shuffle"], ("none", "within", "global")),
        check.number("band", params["band"], 1.0),
        check.flag("subsample", params["subsample"]),
    )
    if refine and rounds.RoundSettings(solver, *others) == _ON_THE_SAMPLE:
        return None
    has_l1 = penalised and l1_ratio > 0
    if solver == "auto":
        solver = "proximal" if has_l1 else "gd"
    settings = rounds.RoundSettings(solver, *others)
    rounds.check(settings, family, has_l1)
    return settings


def _estimand(value: Any, family: Family, refine: bool) -> str:
    estimand = check.choice("estimand", value, ("auto", "bulk", "mean"))
    if estimand != "auto" and not refine:
        raise ValueError(f"estimand={estimand!r} guides the refinement, so it needs refine=True.")
    if estimand == "mean" and family.estimand != "mean":
        raise ValueError(
            f"estimand='mean' needs a loss such as 'squared'; loss={family.name!r} fits no mean."
        )
    return estimand
