"""The sorted, memory-mapped log: its parts, merging and erasure. No DuckDB and no torch."""
