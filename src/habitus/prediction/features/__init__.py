"""The named features that heads learn from."""
