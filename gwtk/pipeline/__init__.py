"""Runs the method on many triggers: inputs, scheduling, checkpoints, the result and the output files."""
