"""Which rows are bad, why, and in which file. Workers load this, so scikit-learn stays out."""
