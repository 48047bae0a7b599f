"""Non-stationary noise: gates, lock losses, drifts of the noise level, wandering lines and filter transients."""
