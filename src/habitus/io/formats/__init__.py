"""Finds input files and opens each in DuckDB, whatever its format."""
