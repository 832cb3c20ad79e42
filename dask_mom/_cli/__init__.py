"""The ``dask-mom`` command.

Nothing here imports the numerical stack until a command runs, so that help and mistakes in usage
are answered at once.
"""

from dask_mom._cli.commands import main

__all__ = ["main"]
