"""Which rows are wrong. A row stays in until its cells or its target show an error."""
