"""Input and output of tables: triggers, labels, segments and PSDs."""
