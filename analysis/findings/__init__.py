"""What is slow, and why, with no name given. Each kind of finding has a module; `summary` ranks what they suspect."""
