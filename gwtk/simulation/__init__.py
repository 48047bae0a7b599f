"""Reproducible simulation of detector noise, glitches and CBC signals."""
