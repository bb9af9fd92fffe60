"""The views. `view` is their contract, and `context` all that they are given."""
