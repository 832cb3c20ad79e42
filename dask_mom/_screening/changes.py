"""Every wrong cell of a chunk, with its cause and what it should have been."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from dask_mom._judge import verdicts
from dask_mom._judge.cells import Cells
from dask_mom._judge.judge import Judge
from dask_mom._screening.judge import cause_names, screened_columns


class Changes(NamedTuple):
    """One entry for each wrong cell, by row and then by column."""

    rows: np.ndarray
    columns: np.ndarray  # indexes `column_names`
    causes: np.ndarray  # indexes `cause_names`
    repairs: np.ndarray  # objects: the right number or label, or None if the cause cannot be undone


@np.errstate(all="ignore")
def changes(judge: Judge, cells: Cells) -> Changes:
    wrong, names = verdicts.wrong_cells(judge, cells), cause_names(judge)
    wrong = wrong.take(np.unique(wrong.rows * 2**32 + wrong.columns, return_index=True)[1])
    repairs = np.full(len(wrong.rows), None)
    for number in np.unique(wrong.causes[wrong.causes >= 0]):
        for column in judge.causes[number].columns:
            own = np.flatnonzero((wrong.causes == number) & (wrong.columns == column))
            repairs[own] = judge.causes[number].undo(cells.take(wrong.rows[own]), column)
    causes = np.array([names.index(name) for name in verdicts.cause_names(judge)])[wrong.causes]
    return Changes(wrong.rows, screened_columns(judge.schema, wrong.columns), causes, repairs)
