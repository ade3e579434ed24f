"""Fitting and validating a forecaster on a training table."""
