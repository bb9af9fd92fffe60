"""The user's marks and notes, and telling which trace they belong to."""
