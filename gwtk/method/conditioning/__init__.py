"""Data conditioning: usable segments, PSD estimation and whitening."""
