"""An event's args as text, from their JSON. Only what is asked for is decoded: one event can hold many megabytes."""

import msgspec

from ...parsers.contract import decode_json

_MAX_DECODED_BYTES = 1 << 20
_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_encode = msgspec.json.Encoder().encode


def json_text(json: bytes) -> str:
    """On one line, and with one spelling for each character and number unless it is very long."""
    return (
        _encode(decode_json(json)) if len(json) <= _MAX_DECODED_BYTES else msgspec.json.format(json, indent=-1)
    ).decode()


def as_text(json: bytes) -> str:
    """A string without its quotes, and any other value as JSON."""
    text: str = decode_json(json) if json[:1] == b'"' else json_text(json)
    return text


def arg_text(args: bytes, path: str) -> str | None:
    return None if (value := arg_json(args, path)) is None else as_text(value)


def arg_json(args: bytes, path: str) -> bytes | None:
    """The value at a dotted path. A key may itself hold dots, and the key of an item in a list is its place."""
    if args[:1] == b"[":
        members = {str(place): item for place, item in enumerate(_items(args))}
    elif args[:1] == b"{" and (path.partition(".")[0].encode(errors="replace") in args or b"\\" in args):
        members = _members(args)
    else:
        return None
    if path in members:
        return bytes(members[path])
    dot = 0
    while (dot := path.find(".", dot + 1)) > 0:
        if path[:dot] in members and (inner := arg_json(bytes(members[path[:dot]]), path[dot + 1 :])) is not None:
            return inner
    return None
