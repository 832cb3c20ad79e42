"""Files as blocks: each file's statistics against their median over the history's files."""
