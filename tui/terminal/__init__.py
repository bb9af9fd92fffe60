"""Talking to a real terminal: our encoder, and what it needs of Textual's internals."""
