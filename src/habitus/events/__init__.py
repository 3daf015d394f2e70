"""Reads a log, checks it, and stores it by user and time. Also the simulator."""
