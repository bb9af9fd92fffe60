"""Write the Perfetto reader's tables of ftrace events and of typed args, from Perfetto's own schema.

pip install perfetto protobuf && python scripts/perfetto_tables.py
"""

import gzip
import json
from pathlib import Path

from google.protobuf.descriptor import FieldDescriptor as Type
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import FtraceEvent, TrackEvent

FOLDER = Path(__file__).parents[1] / "parsers/perfetto"
KINDS = {
    **dict.fromkeys((Type.TYPE_STRING, Type.TYPE_BYTES), "text"),
    **dict.fromkeys((Type.TYPE_UINT32, Type.TYPE_UINT64), "unsigned"),
    **dict.fromkeys((Type.TYPE_INT32, Type.TYPE_INT64, Type.TYPE_ENUM), "signed"),
    Type.TYPE_BOOL: "bool",
    Type.TYPE_DOUBLE: "double",
    Type.TYPE_MESSAGE: "message",
}


def fields_of(fields):
    """As `fields.Field` has them. Other types are rare, and left out."""
    return {
        field.number: [
            field.name,
            KINDS[field.type],
            field.is_repeated,
            fields_of(field.message_type.fields) if field.message_type else {},
            {value.number: value.name for value in field.enum_type.values} if field.enum_type else {},
        ]
        for field in fields
        if field.type in KINDS
    }


def write(name, table):
    (FOLDER / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(table, separators=(",", ":")).encode(), mtime=0))


write("ftrace_events", fields_of(field for field in FtraceEvent.DESCRIPTOR.fields if field.message_type))
typed = fields_of(field for field in TrackEvent.DESCRIPTOR.fields if field.name.startswith(("chrome_", "cc_")))
# Newer Chromium writes the same message as an extension of its own.
write("typed_args", typed | {1075: ["frame_reporter", *typed[TrackEvent.CHROME_FRAME_REPORTER_FIELD_NUMBER][1:]]})
