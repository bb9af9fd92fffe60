import csv
import io
import json
from random import Random

import msgspec

from tracedive.cli.csv_text import csv_lines


def test_it_writes_what_the_csv_module_does():
    random = Random(1)
    makers = [
        lambda: random.randrange(-(2**63), 2**64),
        lambda: random.choice([None, 0, 1]),
        lambda: random.choice([True, False]),
        lambda: random.choice([None, 1.0, 1e-7, -2.5e20, 1, True, "1"]),
        lambda: "".join(random.choices("a ,\"é'", k=random.randrange(4))),
    ]
    for _ in range(200):
        columns = random.choices(makers, k=random.randrange(2, 6))
        rows = [[make() for make in columns] for _ in range(random.randrange(5))]
        csv.writer(expected := io.StringIO()).writerows(rows)
        assert csv_lines(rows).decode() == expected.getvalue()


def test_args_stay_json_and_hold_no_control_characters():
    args = {"a": 'x\x85\x1b,"', "b": [1, None]}
    text = csv_lines([[args, msgspec.Raw(json.dumps(args, ensure_ascii=False, separators=(",\t", ": ")).encode())]])
    assert text.decode().removesuffix("\r\n").isprintable()
    assert [json.loads(cell) for cell in next(csv.reader([text.decode()]))] == [args, args]
