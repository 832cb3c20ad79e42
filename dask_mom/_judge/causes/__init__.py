"""The causes of error, one class each. CONTRIBUTING.md shows how to add one."""

from dask_mom._judge.causes.base import Cause
from dask_mom._judge.causes.code import Code
from dask_mom._judge.causes.factor import Factor
from dask_mom._judge.causes.far import Far
from dask_mom._judge.causes.file import File
from dask_mom._judge.causes.label import Dependency, Spelling
from dask_mom._judge.causes.sign import Sign
from dask_mom._judge.causes.swap import Swap

#: In the order in which they are looked for: the one that says most of a cell comes first.
CAUSES: list[type[Cause]] = [Spelling, Dependency, Code, Swap, Sign, Factor, Far, File]

__all__ = [
    "CAUSES",
    "Cause",
    "Code",
    "Dependency",
    "Factor",
    "Far",
    "File",
    "Sign",
    "Spelling",
    "Swap",
]
