"""Ablation studies, which compare pipeline variants on identical trials."""
