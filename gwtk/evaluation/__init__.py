"""Evaluation of models and of the pipeline on labelled data and on injections."""
