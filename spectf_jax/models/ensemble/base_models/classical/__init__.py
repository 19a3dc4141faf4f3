"""Classical forecasts, each computed within one window."""
