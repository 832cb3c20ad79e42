"""Median-of-Means estimates of means and U-statistics, and their deviation bounds."""
