"""The accuracy figures in the docs."""
