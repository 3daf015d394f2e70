"""Backtests of the lists of items that `recommend` makes."""
