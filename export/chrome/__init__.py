"""Writing Chrome JSON."""
