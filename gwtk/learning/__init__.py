"""Datasets, training, and inference with a trained model."""
