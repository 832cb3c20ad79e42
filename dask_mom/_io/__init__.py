"""Readers and writers: containers and files in, chunks out, and results back again."""
