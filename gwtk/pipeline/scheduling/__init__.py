"""Orders a run's triggers and scans, and executes them on threads, processes or a cluster."""
