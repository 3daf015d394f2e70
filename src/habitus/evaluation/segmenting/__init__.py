"""`segment`, and its report."""
