"""The `Forecaster` class, which takes tables and returns data frames."""
