"""The package's errors and warnings."""


class DataError(ValueError):
    """The data or a model file cannot be used; the message names the cause."""


class ClusterError(RuntimeError):
    """The cluster cannot finish the work, for instance because every worker is paused."""


class DataWarning(UserWarning):
    """The data was usable, but not as given: a new level, say, or a constant column."""


class FitWarning(UserWarning):
    """A fit finished, but should not be trusted without a look; the message says why."""
