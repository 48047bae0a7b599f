"""Trigger generation: a Q-transform scan for excess power, and the clustering of its peaks."""
