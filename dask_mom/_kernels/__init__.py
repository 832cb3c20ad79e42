"""Compiled loops. Each has a plain NumPy twin in the tests."""
