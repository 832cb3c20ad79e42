"""Zarr arrays, groups of columns, and grids."""

#: The attribute of a zarr group that this package wrote; it holds the table's Arrow schema.
OWN = "dask_mom"
