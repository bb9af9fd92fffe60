"""The user's marks, and telling which trace they belong to."""
