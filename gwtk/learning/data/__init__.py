"""Strain and audio examples, from files or from the simulator."""
