"""Stats, Events, Periods and Explain."""
