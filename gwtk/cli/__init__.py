"""The command-line interface, a thin wrapper around the Python API."""
