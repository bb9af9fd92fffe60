"""Getting a trace's bytes to the builder: files, pipes, compressed input and ssh."""
