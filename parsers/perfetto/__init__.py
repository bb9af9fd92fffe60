"""Perfetto's protobuf traces. `reader` says how the parts fit."""
