"""Logs to try Habitus on."""
