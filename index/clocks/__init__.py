"""Lining up the clocks of several recordings. Nothing here reads a file."""
