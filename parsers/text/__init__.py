"""Reading formats that are lines of text, all the lines of a chunk at once."""
