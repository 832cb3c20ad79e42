"""The stated limits on input. Past them, input is refused during the scan at the latest."""

MAX_COLUMNS = 2_000_000
MAX_LEVELS = 10_000  # in one string column
MAX_CLASSES = 1_000
MAX_HESSIAN = (
    1_200  # coefficients; past this, no dense coefficients-by-coefficients matrix is built
)
