"""Machine audio: datasets, images and the anomaly detector."""
