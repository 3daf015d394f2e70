"""Supervised prediction: blocks of features, heads, and the `Predictor` that joins them."""
