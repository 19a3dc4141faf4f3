"""Forecasts in the user's units from a fitted model: calibration, aggregation and checkpoints."""
