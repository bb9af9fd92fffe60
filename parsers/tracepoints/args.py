"""The args of a record: its fields by name."""

import re
import struct
from functools import lru_cache
from typing import Any

from ..contract import Args
from .descriptions import Descriptions
from .formats import COMMON_BYTES, INTEGER_BYTES, Field, Format, Holds, Lies
from .printk import formatted

_CODES = dict(zip(INTEGER_BYTES, "BHIQ", strict=True))
_ARGUMENT_TEXT = re.compile(r"__(\w+)_val")


def record_args(descriptions: Descriptions, record: bytes) -> Args:
    order = descriptions.order
    format = (
        descriptions.formats.get(struct.unpack_from(order + "H", record)[0]) if len(record) >= COMMON_BYTES else None
    )
    if not format or len(record) < format.least_bytes:
        return {}
    args = {name: _value(descriptions, field, record) for name, field in _shown_fields(format).items()}
    if format.system == "ftrace":
        return _tracers_own(descriptions, format, args, record)
    if format.labels and isinstance(state := args.get("prev_state"), int):
        args["prev_state"] = format.state_letters(state)
    return args


@lru_cache(1 << 12)
def _shown_fields(format: Format) -> dict[str, Field]:
    """The text that a system call's argument points to takes that argument's place."""
    hidden = ("__syscall_nr", "nr") if format.system == "syscalls" else ()
    fields = {}
    for name, field in format.fields.items():
        if not name.startswith("common_") and name not in hidden:
            fields[match[1] if (match := _ARGUMENT_TEXT.fullmatch(name)) else name] = field
    return fields


def _value(descriptions: Descriptions, field: Field, record: bytes) -> Any:
    start, size, is_signed, holds, lies, items = field
    order = descriptions.order
    if holds < Holds.TEXT:
        value = int.from_bytes(record[start : start + size], "big" if order == ">" else "little", signed=is_signed)
        if holds == Holds.INTEGER:
            return value
        address = value % (1 << 8 * size)
        return descriptions.printk_formats.get(address, hex(address)) if holds == Holds.TEXT_ADDRESS else hex(address)
    if lies >= Lies.ELSEWHERE:
        size, offset = divmod(struct.unpack_from(order + "I", record, start)[0], 1 << 16)
        start = offset + (start + 4 if lies == Lies.AFTER else 0)
    data = record[start:] if lies == Lies.TO_THE_END else record[start : start + size]
    if holds == Holds.TEXT:
        return data.partition(b"\0")[0].decode(errors="replace")
    if items and (code := _CODES.get(len(data) // items)) and not len(data) % items:
        return list(struct.unpack(f"{order}{items}{code.lower() if is_signed else code}", data))
    return data.hex()


def _tracers_own(descriptions: Descriptions, format: Format, args: Args, record: bytes) -> Args:
    """The same as in ftrace's text."""
    match format.name, args:
        case "print", {"buf": str(text)}:
            return {} if text.partition("|")[0].strip() == "E" else {"text": text.removesuffix("\n")}
        case "bputs", {"str": str(text)}:
            return {"text": text.removesuffix("\n")}
        case "bprint", {"fmt": str(text), "buf": _}:
            return {"text": formatted(descriptions, text, record[format.fields["buf"].offset :]).removesuffix("\n")}
        case "function", {"parent_ip": int(caller)}:
            return {"caller": descriptions.symbols([caller])[0]}
        case (("funcgraph_entry" | "funcgraph_exit"), _):
            return {"ret": args["retval"]} if "retval" in args else {}
    return args
