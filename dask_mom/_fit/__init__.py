"""The one estimator: a family, a design, a judge of rows and a solver, put together."""
