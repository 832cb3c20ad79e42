"""A screening run for people: one read of the data, and a page that tells what it found."""
