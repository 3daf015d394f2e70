"""Reads files and data frames into a store, and tables about users."""
