"""Both decoders give back what was written, and agree on what is damaged."""

from random import Random

import pytest
from protobuf_writer import Fixed, field, message, packed

from tracedive.parsers.protobuf.lockstep import whole
from tracedive.parsers.protobuf.message import FIXED_64, Malformed, Message, read_field

NUMBERS = (1, 2, 15, 16, 2047, 2048, 70000)


def any_integer(random):
    return random.choice([-1, 1]) * random.getrandbits(random.randrange(64))


def any_fields(random):
    def value():
        return (
            any_integer(random) if random.random() < 0.6 else bytes(random.choices(b"\n\n\0\2a", k=random.randrange(9)))
        )

    return [(random.choice(NUMBERS), value()) for _ in range(random.choice([0, 1, 3, 12]))]


def encoded(fields):
    return b"".join(field(*each) for each in fields)


@pytest.mark.parametrize("count", [0, 5, 700])
def test_fields_are_read_as_they_were_written(count):
    random = Random(count)
    written = [any_fields(random) for _ in range(count)]
    messages = whole(message(f1=list(map(encoded, written))), mostly=(1,)).children(1)
    assert messages.is_whole.tolist() == [True] * count
    for number in NUMBERS:
        integers, strings = (
            [[value for n, value in fields if n == number and type(value) is kind] for fields in written]
            for kind in (int, bytes)
        )
        last = [each[-1] if each else 7 for each in integers]
        assert messages.number(number, 7).tolist() == last == [Message(encoded(f)).number(number, 7) for f in written]
        found = messages.strings(number)
        assert list(zip(found.row.tolist(), messages.wire.slices(found.start, found.stop), strict=True)) == [
            (row, value) for row, each in enumerate(strings) for value in each
        ]
        assert [Message(encoded(fields)).strings(number) for fields in written] == strings


def test_repeated_numbers_may_be_packed():
    lists = [[1, -2, 1 << 62], [], [300]]
    bodies = [message(f3=packed(each) + b"\x80", f4=each, f5=[Fixed(9)] * len(each), f6=bytes(16)) for each in lists]
    messages = whole(message(f1=bodies)).children(1)
    for number in 3, 4:
        rows, values, _ = messages.numbers(number)
        assert (rows.tolist(), values.tolist()) == ([0, 0, 0, 2], [1, -2, 1 << 62, 300])
        assert [Message(body).numbers(number) for body in bodies] == lists
    assert messages.numbers(5, FIXED_64).value.tolist() == [9] * 4
    assert messages.numbers(6, FIXED_64).row.tolist() == [0, 0, 1, 1, 2, 2]


def test_damage_is_the_same_to_both():
    def is_whole(data):
        at = 0
        try:
            while at < len(data):
                at = read_field(data, at)[2]
        except Malformed:
            return False
        return at == len(data)

    random, bodies = Random(1), []
    for _ in range(2000):
        body, at = encoded(any_fields(random)), random.randrange(12)
        bodies.append(body[:at] + random.choice([random.randbytes(1), b"\xff" * random.randrange(12)]) + body[at + 1 :])
    assert whole(message(f1=bodies)).children(1).is_whole.tolist() == list(map(is_whole, bodies))
