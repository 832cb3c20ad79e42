"""Names the factor of a change of units."""

import numpy as np

#: Between metric prefixes, and between units of time.
_COMMON = np.r_[10.0 ** np.arange(1, 13), 60, 3600, 24, 1440, 86400]
_ERRORS = 2.5
#: The logarithm of a factor that neither a season nor the loss of some rows explains.
GROSS = np.log(10.0)


def round_factor(log: float, error: float, is_sure: bool = True) -> float:
    """A common factor if one fits, or else one with no more digits than its `error` supports.

    Both are on the scale of natural logarithms. Many other changes pass for some odd factor, so
    that is NaN unless the evidence `is_sure`.
    """
    size = float(np.exp(min(abs(log), 700.0)))
    common = float(_COMMON[np.abs(np.log(_COMMON / size)).argmin()])
    choices = [common, *(float(f"{size:.{digits}g}") for digits in range(1, 9))]
    close = next(c for c in choices if abs(np.log(c / size)) <= _ERRORS * error + 1e-7)
    if close != common and not is_sure:
        return np.nan
    return close if log > 0 else 1 / close
