"""Input and output of strain in each supported format."""
