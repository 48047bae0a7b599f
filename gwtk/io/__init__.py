"""Input and output of strain, audio, tables and result files."""
