"""Ingest, pre-training and embedding on a Ray cluster that shares a file system."""
