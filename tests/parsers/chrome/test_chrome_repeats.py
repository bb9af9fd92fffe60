"""The stage that finds repeats must change nothing: the decoder alone, on the whole text, says what is right."""

import json
from random import Random

import numpy as np
import pytest

from tracedive.parsers.chrome import repeats
from tracedive.parsers.chrome.decoding import Decoder, Undecodable

KEYS = ["ts", "dur", "tts", "tdur", "id"]
ODD_NUMBERS = ["0", "0.0", "-3", "-0", "1e3", "2.5E-1", "7.0004", "7.0005", "1.", ".5", "007", "", "null", '"12"', "+1"]
ODD_NUMBERS += ["1700000000000000", "1700000000000.001", "3999999999999999.999", "4000000000000000", "1" * 17]
ODD_IDS = [
    '""',
    '"ts"',
    '"a b"',
    r'"a\"b"',
    r'"\u0061"',
    '"é"',
    '"' + "f" * 30 + '"',
    "1.5",
    "01",
    "1e2",
    "0x1f",
    "null",
]
EXTRAS = [
    '"args":{"ts":%d}',
    '"args":{"dur":%d,"id":7}',
    '"args":{"id":"0x%x"}',
    '"args":{"tts":5,"tdur":%d}',
    r'"args":{"detail":"\"ts\":%d"}',
    '"args":{"detail":"},{%d"}',
    '"args":{"list":[{"a":1},{"ph":"X","ts":%d}]}',
    '"args":{"long":"' + "x" * 600 + '%d"}',
    '"args":{"step":"' + "y" * 150 + '%d"}',
    r'"a\"dur":%d',
    '"dur" :%d',
    '"id2":{"id":%d}',
    '"id2":{"global":"5"},"args":{"id":%d}',
    r'"d\u0075r":5,"args":{"dur":%d}',
    '"bind_id":1,"ts":%d',
    '"args":{"n":%d,"list":[-1.50,true,"a-b"]}',
    '"args":{"n":1%d,"path":"c:\\\\x\\u00e9\\n"}',
    '"name":"CpuProfile","args":{"n":%d}',
    r'"ph":"\u0043","args":{"n":%d}',
]


def random_text(random):
    """Most events of a kind have values of the same lengths, and so one layout. Some have a byte changed."""
    colon, separator = random.choice([":", ": "]), random.choice([",", ", ", ",\n", "\n", ",\r\n  "])
    oddness = random.choice([0, 0, 0.03, 0.1])

    def value(key, style):
        if style.random() < oddness:
            return style.choice(ODD_IDS if key == "id" else ODD_NUMBERS)
        digits = style.choice([1, 2, 4, 5, 9, 12, *[13, 16] * (style.random() < 0.3 and key in ("ts", "dur", "id"))])
        number = random.randrange(10 ** (digits - 1), 10 ** (digits - 1) * (3 if digits > 12 else 10))
        if key == "id":
            return style.choice([str(number), f'"{number}"', f'"{number:#x}"'])
        return f"{number}{style.choice(['', '.5', '.07', '.120'])}"

    def kind():
        keys = ["ts", *random.sample(KEYS[1:], random.randint(0, 4))]
        fixed = [f'"name":"{random.choice(["a", "ts", "ids"])}"', f'"tid":{random.randrange(3)}']
        members = [*keys, *fixed, *random.sample(EXTRAS, random.random() < 0.4)]
        return random.choices("XBEbesCPi", k=2), random.sample(members, len(members)), random.random()

    def event(phases, members, seed):
        style = Random(seed + (random.random() < 0.2))
        texts = [
            f'"{each}"{colon}{value(each, style)}' if each in KEYS else each % (random.choice([5, 6]),)[: "%" in each]
            for each in members
        ]
        text = ",".join(texts)
        if random.random() < oddness:
            at = random.randrange(len(text))
            text = text[:at] + random.choice('"\\0:9a.,}') + text[at + 1 :]
        return f'{{"ph":"{random.choice(phases)}",{text}}}{separator}'

    kinds = [kind() for _ in range(random.randint(1, 4))]
    return "".join(event(*random.choice(kinds)) for _ in range(random.randint(1, 30))).encode()


def meaning(decoded, decoder):
    """For each event, all that a handler may read."""
    columns = {key: np.broadcast_to(values, len(decoded.places)).tolist() for key, values in decoded.own.items()}
    columns |= {key: [max(time, -1) for time in columns[key]] for key in ("tts", "tdur")}
    for key, values in decoded.shared.items():
        columns[key] = np.broadcast_to(values, decoded.decoded)[decoded.places].tolist()
    kept = [
        (each.id2, each.args, each.id)
        if each.ph in "CP" or (each.ph, each.name) == ("i", "CpuProfile")
        else getattr(each, "id2", None)
        for each in decoded.others
    ]
    tables = {key: list(values) for key, values in decoder.values.items()}
    tables |= {"detail": ["", *decoded.details], "other": [None, *kept]}
    found = {key: [tables[key][n] for n in values] if key in tables else values for key, values in columns.items()}
    return found | {"id": [id for id, phase in zip(found["id"], found["ph"], strict=True) if phase in "bes"]}


@pytest.mark.parametrize("collide", [False, True])
def test_the_stage_gives_what_the_decoder_does_or_nothing(collide, monkeypatch):
    for name, value in {
        "_MAX_FRESH": 1,
        "_MAX_DISTINCT": 1,
        "_MIN_SIGHTINGS": 2,
        "_MIN_ROWS": 3,
        "_MAX_RESTS": 8,
    }.items():
        monkeypatch.setattr(repeats, name, value)
    if collide:
        monkeypatch.setattr(repeats, "_FACTORS", repeats._FACTORS * 0)
    saved, margin = 0, b"9" * repeats.MARGIN
    for seed in range(250):
        text = random_text(Random(seed))
        try:
            expected = meaning((plain := Decoder(text)).decode(text), plain)
        except Undecodable:
            expected = None
        stage = repeats.Repeats(staged := Decoder(text))
        for _ in range(2):  # the second time from memory
            if found := stage.decode(margin + text + margin):
                decoded, starts = found
                assert meaning(decoded, staged) == expected, seed
                assert all(text.startswith(b'{"ph"', start) for start in starts), seed
                saved += len(starts) - decoded.decoded
    assert saved > (100 if collide else 500), "the stage gave up too often for this to prove anything"


def test_events_on_one_line_need_not_start_with_the_same_key():
    text = b'{"ph":"B","ts":1},{"ts":2,"ph":"E"},' * 50
    decoded, starts = repeats.Repeats(Decoder(text)).decode(bytes(repeats.MARGIN) + text + bytes(repeats.MARGIN))
    assert (decoded.decoded, decoded.own["ts"].tolist()) == (2, [1000, 2000] * 50)
    assert starts.tolist() == list(range(0, len(text), 18))


def test_repeats_keep_their_own_times_ids_and_args(load):
    events = []
    for n in range(400):
        events += [
            {"ph": "X", "name": "work", "ts": 10 * n + 0.25, "dur": 1 + n % 7, "tdur": n % 2, "args": {"n": n % 3}},
            {"ph": "b", "name": "load", "ts": 10 * n, "id": n},
            {"ph": "e", "name": "load", "ts": 10 * n + 35, "id": rf"\u003{n}" if n == 9 else str(n)},
        ]
    trace = load(json.dumps(events).replace("\\\\", "\\").encode(), chunk_bytes=1000)
    work, loads = ([each for each in trace.events() if each.name == name] for name in ("work", "load"))
    assert [(each.duration_ns, each.args) for each in work] == [(1000 + n % 7 * 1000, {"n": n % 3}) for n in range(400)]
    assert [each.duration_ns for each in loads] == [35_000] * 400
