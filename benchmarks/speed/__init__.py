"""Time and memory, beside rivals and floors. `make bench` runs it all."""
