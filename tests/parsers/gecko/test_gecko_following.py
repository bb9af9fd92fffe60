from random import Random

from fixture_traces import everything
from snapshots import snapshots

from tracedive.index.budget import Budget


def test_snapshots_of_the_text_are_what_a_file_cut_there_gives(load, tmp_path):
    random, lines = Random(0), []
    for n in range(3000):
        lines += ["s-(root)", *(f"c-function number {random.randrange(9)}" for _ in range(random.randrange(1, 4)))]
        lines += random.choice([[], [f"t-{2 * n}.250000"], [f"t-{2 * n}.500000", f"m-mark {n}"]])
    data = "\n".join(lines).encode() + b"\n"
    sizes = [*sorted(random.sample(range(70_000, len(data)), 5)), len(data)]
    for trace, size in zip(snapshots(tmp_path, data, sizes, Budget(1, 500, 9000, 3000)), sizes, strict=True):
        assert everything(trace) == everything(load(data[:size]))
    assert trace.index.header.sealed_blocks
