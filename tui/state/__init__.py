"""What is open, and the work that goes on for it."""
