"""Tests predictions on a later time: metrics, comparisons and the report."""
