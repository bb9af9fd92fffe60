"""Write the table of ftrace events that the Perfetto reader uses, from Perfetto's own schema.

pip install perfetto protobuf && python scripts/perfetto_events.py
"""

import gzip
import json
from pathlib import Path

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import FtraceEvent

TABLE = Path(__file__).parents[1] / "parsers/perfetto/ftrace_events.json.gz"


def fields_of(message):
    """Repeated fields and inner messages are left out."""
    for field in message.fields:
        if field.is_repeated:
            continue
        if field.type in (field.TYPE_STRING, field.TYPE_BYTES):
            yield field.name, (field.number, "text")
        elif field.type in (field.TYPE_UINT32, field.TYPE_UINT64):
            yield field.name, (field.number, "unsigned")
        elif field.type in (field.TYPE_INT32, field.TYPE_INT64, field.TYPE_BOOL, field.TYPE_ENUM):
            yield field.name, (field.number, "signed")


payloads = [field for field in FtraceEvent.DESCRIPTOR.fields if field.message_type]
events = {field.number: (field.name, dict(fields_of(field.message_type))) for field in payloads}
TABLE.write_bytes(gzip.compress(json.dumps(events, separators=(",", ":")).encode(), mtime=0))
