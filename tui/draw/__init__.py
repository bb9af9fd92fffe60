"""Styled lines, and the pieces that several views draw."""
