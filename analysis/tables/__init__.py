"""Answers that are tables: statistics, periods, differences and rules."""
