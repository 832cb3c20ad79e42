"""Median-of-U-statistics gradient descent on a loss over pairs of rows."""
