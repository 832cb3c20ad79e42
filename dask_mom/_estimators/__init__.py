"""scikit-learn's contract: parameters, names and units."""
