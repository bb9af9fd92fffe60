"""The part of a trace that a question is about, and the text of filters and ranges."""
