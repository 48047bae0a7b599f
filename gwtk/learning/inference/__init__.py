"""Inference on examples: classification, embedding and explanation."""
