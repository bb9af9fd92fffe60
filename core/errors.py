"""The one exception that becomes a message."""


class TraceError(Exception):
    """Input that cannot be read, or a request that cannot be met. The text is one line that names the cause."""
