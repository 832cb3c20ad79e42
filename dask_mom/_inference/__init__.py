"""Standard errors, and the summary of a fit."""
