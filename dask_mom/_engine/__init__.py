"""Runs passes over a source's chunks, on Dask's threads or on a cluster."""
