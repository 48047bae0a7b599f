"""Computation of scalograms with any transform plugin."""
