"""Whole fits, put together from a judge, MOM rounds, the choice of a penalty and the refit."""
