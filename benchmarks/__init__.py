"""Measurements of speed, memory and accuracy. See docs/performance.md."""
