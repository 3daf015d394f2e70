"""Scores and vectors over HTTP."""
