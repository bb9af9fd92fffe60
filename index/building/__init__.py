"""From bytes to an index file. `coordinator` is the way in."""
