"""Calls and Flame."""
