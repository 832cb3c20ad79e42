"""Arrow tables, streams and datasets."""
