"""Reading Sysprof captures back."""

from xml.sax.saxutils import escape

from syscap import Syscap

SMALL = {"jobs": 2, "piece_bytes": 1501, "chunk_bytes": 100}


def capture_of(rows, order="<"):
    capture = Syscap(order)
    for row in rows:
        capture.mark(*row)
    return capture


def text_of(rows):
    def quoted(text):
        return '"' + escape(text, {'"': "&quot;"}) + '";'

    lines = ["document {", '  title: "t";', "  timespan: 0 9;", "  marks {"]
    for group in {row[4] for row in rows}:
        lines += ["", "    group {", f"      name: {quoted(group)}", ""]
        for start, duration, name, message, _ in (row for row in rows if row[4] == group):
            fields = [f"name: {quoted(name)}", f"message: {quoted(message)}", f"duration: {duration};"]
            lines += ["      mark {", *(" " * 8 + f for f in [*fields, f"end-time: {start + duration};"]), "      }"]
        lines += ["    }"]
    return "\n".join([*lines, "  }", "}", ""]).encode()
