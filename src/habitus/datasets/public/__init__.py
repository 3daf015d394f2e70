"""Turns the files of public logs into tables of events."""
