"""Forecasting the confidence that a detector will lose on a frame, before it runs."""
