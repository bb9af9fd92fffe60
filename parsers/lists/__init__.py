"""Profiles that are plain lists, with no times: folded stacks, addresses and opreport."""
