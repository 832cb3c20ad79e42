"""Columns, levels, scaling and the sample: what the scan learns. Nothing here knows Dask."""
