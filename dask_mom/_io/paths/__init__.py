"""From what the user typed to the files of a table, on any file system."""
