"""Events one by one: in order, as records and as text."""
