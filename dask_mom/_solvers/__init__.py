"""The mathematics, written against `Data.reduce` and the sample."""
