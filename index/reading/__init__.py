"""Reading an index. `store.Index` is the way in."""
