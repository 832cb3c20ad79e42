"""A robust centre and scatter for a table with no target, and the score built on them."""
