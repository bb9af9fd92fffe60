"""Cutting a trace that has no room for its index."""
