"""What several formats mean alike: descriptors, memory maps, call chains and symbol tables."""
