"""From raw columns to the columns of a model: a formula's terms, and what stands in for gaps."""
