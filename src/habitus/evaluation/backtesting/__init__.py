"""Backtests: the same fit and predict at past cutoffs, against what then happened."""
