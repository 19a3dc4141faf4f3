"""Dates, time zones, frequencies and the time grid."""
