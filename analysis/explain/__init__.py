"""Where the time of one thread went over one stretch, and whom it waited for."""
