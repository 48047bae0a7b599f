"""Built-in saliency methods."""
