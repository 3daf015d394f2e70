"""Sorts checked rows into a store, or appends them to one."""
