"""The science for one trigger in all detectors, with no files or executors. Start reading at `clean.py`."""
