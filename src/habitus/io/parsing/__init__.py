"""Turns a table's columns into checked rows, in which every field has one type."""
