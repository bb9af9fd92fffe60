"""Writes CTF traces one bit at a time, with random layouts, and knows what they hold."""

import json
import struct
from typing import NamedTuple

MAGIC = 0xC1FC1FC1


class Bits:
    def __init__(self, big):
        self.big, self.bits = big, []

    def align(self, align):
        self.bits += [0] * (-len(self.bits) % align)

    def put(self, value, size):
        self.bits += [value >> n & 1 for n in (reversed(range(size)) if self.big else range(size))]

    def raw(self, data):
        for byte in data:
            self.put(byte, 8)

    def __bytes__(self):
        bits = self.bits + [0] * (-len(self.bits) % 8)
        step = 1 if self.big else -1
        return bytes(int("".join(map(str, bits[n : n + 8][::step])), 2) for n in range(0, len(bits), 8))


# A type has `align`, `tsdl(name)`, `json(big)`, and `write(out, random, siblings)`, which returns what it wrote.


def byte_order(big):
    return {"byte-order": "big-endian" if big else "little-endian"}


class Int(NamedTuple):
    size: int
    align: int = 8
    signed: bool = False
    values: range | None = None
    role: str | None = None

    def tsdl(self, name):
        clock = "map = clock.c.value;" * (self.role == "default-clock-timestamp")
        return f"integer {{ size = {self.size}; align = {self.align}; signed = {int(self.signed)}; {clock} }} {name}"

    def json(self, big):
        kind = f"fixed-length-{'' if self.signed else 'un'}signed-integer"
        roles = {"roles": [self.role]} if self.role else {}
        return {"type": kind, "length": self.size, "alignment": self.align, **byte_order(big), **roles}

    def write(self, out, random, siblings):
        half = 1 << self.size - 1
        value = random.choice(self.values) if self.values else random.randrange(2 * half) - half * self.signed
        return self.put(out, value)

    def put(self, out, value):
        out.align(self.align)
        out.put(value, self.size)
        return value


class Tag(NamedTuple):
    integer: Int
    labels: dict

    align = property(lambda self: self.integer.align)

    def tsdl(self, name):
        labels = ", ".join(f"{label} = {low} ... {high}" for label, (low, high) in self.labels.items())
        return f"enum : {self.integer.tsdl('')} {{ {labels} }} {name}"

    def json(self, big):
        return self.integer.json(big) | {"mappings": {label: [ends] for label, ends in self.labels.items()}}

    def write(self, out, random, siblings):
        label = random.choice(list(self.labels))
        self.integer.put(out, random.randint(*self.labels[label]))
        return label


class Double(NamedTuple):
    align: int

    def tsdl(self, name):
        return f"floating_point {{ exp_dig = 11; mant_dig = 53; align = {self.align}; }} {name}"

    def json(self, big):
        return {"type": "fixed-length-floating-point-number", "length": 64, "alignment": self.align, **byte_order(big)}

    def write(self, out, random, siblings):
        value = random.uniform(-1e9, 1e9)
        Int(64, self.align).put(out, int.from_bytes(struct.pack(">d", value)))
        return value


class Text(NamedTuple):
    length: int | str | None = None
    align = 8

    def tsdl(self, name):
        character = "integer { size = 8; align = 8; encoding = UTF8; }"
        return f"string {name}" if self.length is None else f"{character} {name}[{self.length}]"

    def json(self, big):
        return {"type": "null-terminated-string"} if self.length is None else sized("string", self.length)

    def write(self, out, random, siblings):
        room = siblings.get(self.length, self.length)
        size = random.choice((0, 3, 47, 48, 70)) if room is None else random.randint(0, room)
        text = "".join(random.choices("abc /'", k=size))
        out.align(8)
        out.raw((text.encode() + b"\0" + b"junk" * 9)[: size + 1 if room is None else room])
        return text


def sized(kind, length):
    if isinstance(length, int):
        return {"type": f"static-length-{kind}", "length": length}
    return {"type": f"dynamic-length-{kind}", "length-field-location": {"path": [length]}}


class List(NamedTuple):
    element: object
    length: int | str

    align = property(lambda self: self.element.align)

    def tsdl(self, name):
        return self.element.tsdl(f"{name}[{self.length}]")

    def json(self, big):
        return sized("array", self.length) | {"element-field-class": self.element.json(big)}

    def write(self, out, random, siblings):
        out.align(self.align)
        return [self.element.write(out, random, siblings) for _ in range(siblings.get(self.length, self.length))]


class Record(NamedTuple):
    members: dict
    least: int = 1

    align = property(lambda self: max([self.least, *(member.align for member in self.members.values())]))

    def tsdl(self, name):
        members = " ".join(f"{member.tsdl(key)};\n" for key, member in self.members.items())
        return f"struct {{ {members} }} align({self.least}) {name}"

    def json(self, big):
        members = [{"name": key, "field-class": member.json(big)} for key, member in self.members.items()]
        return {"type": "structure", "member-classes": members, "minimum-alignment": self.least}

    def write(self, out, random, siblings=None):
        out.align(self.align)
        values = {}
        for key, member in self.members.items():
            values[key] = member.write(out, random, values)
        return values

    def put(self, out, *values):
        out.align(self.align)
        for member, value in zip(self.members.values(), values, strict=True):
            member.put(out, value)


class Choice(NamedTuple):
    tag: str
    labels: dict
    options: dict
    align = 1

    def tsdl(self, name):
        return f"variant <{self.tag}> {{ {' '.join(f'{one.tsdl(key)};' for key, one in self.options.items())} }} {name}"

    def json(self, big):
        options = [
            {"selector-field-ranges": [self.labels[key]], "field-class": one.json(big)}
            for key, one in self.options.items()
        ]
        return {"type": "variant", "selector-field-location": {"path": [self.tag]}, "options": options}

    def write(self, out, random, siblings):
        return self.options[siblings[self.tag]].write(out, random, siblings)


def random_integer(random, style):
    if style == "bits":
        return Int(random.randint(1, 64), random.choice((1, 1, 1, 8, 16)), random.random() < 0.5)
    size = random.choice((8, 16, 32, 64))
    return Int(size, size if style == "natural" else 8, random.random() < 0.5)


def random_record(random, style, depth=0):
    def simple():
        kinds = [random_integer(random, style)] * 3 + [
            Double({"natural": 64, "bits": 1}.get(style, 8)),
            Text(),
            Text(5),
        ]
        return random_record(random, style, depth + 1) if depth < 2 and random.random() < 0.1 else random.choice(kinds)

    members = {}
    for n in range(random.randrange(5)):
        kind = random.choice(("simple",) * 6 + ("array", "sequence", "sequence", "text", "variant"))
        if kind in ("sequence", "text"):
            members[f"n{n}"] = random_integer(random, style)._replace(
                signed=False, values=range(2 if style == "bits" else 9)
            )
            members[f"f{n}"] = Text(f"n{n}") if kind == "text" else List(simple(), f"n{n}")
        elif kind == "variant":
            labels = {"low": (0, 3), "high": (4, 200)}
            members[f"t{n}"] = Tag(Int(8), labels)
            members[f"f{n}"] = Choice(f"t{n}", labels, {label: simple() for label in labels})
        else:
            members[f"f{n}"] = List(simple(), random.randrange(4)) if kind == "array" else simple()
    return Record(members)


class Header:
    """LTTng's compact or large event header, or a plain one."""

    def __init__(self, random, style):
        def integer(size, role):
            return Int(size, 1 if size % 8 else size if style == "natural" else 8, role=role)

        id, time = "event-record-class-id", "default-clock-timestamp"
        self.has_forms = random.random() < 0.6
        sizes = ((5, 27), (16, 32)) if self.has_forms else ((8, 32), (64, 64), (11, 21), (32, 16))
        self.id, self.time = map(integer, random.choice(sizes), (id, time))
        self.record = Record({"id": self.id, "timestamp": self.time}, 1 if style == "bits" else 8)
        if self.has_forms:
            self.escape = (1 << self.id.size) - 1
            labels = {"compact": (0, self.escape - 1), "extended": (self.escape, self.escape)}
            self.compact = Record({"timestamp": self.time})
            self.extended = Record({"id": integer(32, id), "timestamp": integer(64, time)})
            forms = Choice("id", labels, {"compact": self.compact, "extended": self.extended})
            self.record = Record({"id": Tag(self.id, labels), "v": forms}, 8)

    def put(self, out, id, time, gap):
        if not self.has_forms:
            return self.record.put(out, id, time)
        out.align(self.record.align)
        is_compact = id < self.escape and gap < 1 << self.time.size
        self.id.put(out, id if is_compact else self.escape)
        return self.compact.put(out, time) if is_compact else self.extended.put(out, id, time)


PACKET_HEADER = Record({"magic": Int(32, role="packet-magic-number")})
PACKET_CONTEXT = Record(
    {
        "timestamp_begin": Int(64, role="default-clock-timestamp"),
        "content_size": Int(32, role="packet-content-length"),
        "packet_size": Int(32, role="packet-total-length"),
    }
)


class Written(NamedTuple):
    name: str
    start_ns: int
    tid: int
    detail: str
    args: dict
    end: int
    """How many bytes of the file it needs."""


def write_random_trace(folder, random, version):
    """Makes `folder` with `metadata` and `stream`, and returns the events."""
    big, style = random.random() < 0.5, random.choice(("packed", "natural", "bits"))
    frequency, seconds = random.choice((10**9, 32768, 33_333_333, 10**10 + 7)), random.randrange(2 * 10**9)
    header, context = Header(random, style), random_record(random, style) if random.random() < 0.3 else Record({})
    context.members["tid"] = Int(32, 32 if style == "natural" else 8, values=range(5, 8))
    classes = {
        id: (random_record(random, style) if random.random() < 0.2 else Record({}), random_record(random, style))
        for id in random.sample(range(60), 6)
    }
    data, events, time = b"", [], random.randrange(1 << 40)
    for _ in range(3):
        out, begin = Bits(big), time
        out.raw(bytes(20))
        for _ in range(random.randrange(30)):
            id = random.choice(list(classes))
            gap = random.randrange(1, 1 << min(header.time.size + header.has_forms, 34))
            time += gap
            header.put(out, id, time, gap)
            tid = context.write(out, random)["tid"]
            _, args = (record.write(out, random) for record in classes[id])
            detail = next((args[key] for key, kind in classes[id][1].members.items() if isinstance(kind, Text)), "")
            start_ns = seconds * 10**9 + (time + 77) * 10**9 // frequency
            events.append(Written(f"e{id}", start_ns, tid, detail, args, len(data) + (len(out.bits) + 7) // 8))
        content = len(out.bits)
        out.align(8 * random.choice((1, 64)))
        head = Bits(big)
        PACKET_HEADER.put(head, MAGIC)
        PACKET_CONTEXT.put(head, begin, content, len(out.bits))
        data += bytes(head) + bytes(out)[20:]
    describe = tsdl if version == 1 else fragments
    folder.mkdir()
    (folder / "metadata").write_text(describe(big, frequency, seconds, header.record, context, classes))
    (folder / "stream").write_bytes(data)
    return events


def tsdl(big, frequency, seconds, header, context, classes):
    events = (
        f"event {{ name = e{id}; id = {id}; context := {own.tsdl('')}; fields := {payload.tsdl('')}; }};\n"
        for id, (own, payload) in classes.items()
    )
    return f"""/* CTF 1.8 */
        trace {{ major = 1; minor = 8; packet.header := {PACKET_HEADER.tsdl("")};
            byte_order = {"be" if big else "le"}; }};
        clock {{ name = c; freq = {frequency}; offset_s = {seconds}; offset = 77; }};
        stream {{ packet.context := {PACKET_CONTEXT.tsdl("")}; event.header := {header.tsdl("")};
            event.context := {context.tsdl("")}; }};
        {"".join(events)}"""


def fragments(big, frequency, seconds, header, context, classes):
    def fragment(kind, plain, **scopes):
        fields = {f"{name.replace('_', '-')}-field-class": record.json(big) for name, record in scopes.items()}
        return "\x1e" + json.dumps({"type": kind} | plain | fields) + "\n"

    clock = {"id": "c", "frequency": frequency, "offset-from-origin": {"seconds": seconds, "cycles": 77}}
    stream = {"packet_context": PACKET_CONTEXT, "event_record_header": header, "event_record_common_context": context}
    return "".join(
        [
            fragment("preamble", {"version": 2}),
            fragment("trace-class", {}, packet_header=PACKET_HEADER),
            fragment("clock-class", clock),
            fragment("data-stream-class", {"default-clock-class-id": "c"}, **stream),
            *(
                fragment("event-record-class", {"id": id, "name": f"e{id}"}, specific_context=own, payload=payload)
                for id, (own, payload) in classes.items()
            ),
        ]
    )
