"""Converts a run's arguments to validated strain streams and triggers."""
