"""Protobuf's wire format, with no schema: `lockstep` reads many messages at once, and `message` one.

Fields go by number. Integers are int64, wrapping round. A field of another wire type than the one asked for is absent.
"""
