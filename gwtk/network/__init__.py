"""Stored models and their use: metadata, input images, classification, saliency maps and calibration."""
