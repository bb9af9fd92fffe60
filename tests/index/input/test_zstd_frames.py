from random import Random

import pytest

from tracedive.core.errors import TraceError
from tracedive.index.input import zstd_frames
from tracedive.index.input.zstd_frames import FrameWriter
from tracedive.parsers.source import frame_files


@pytest.mark.parametrize("seed", range(5))
def test_a_line_at_a_time_makes_whole_frames_and_every_view_stays_readable(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(zstd_frames, "FRAME_BYTES", 1000)
    random, writer, data, views = Random(seed), FrameWriter(tmp_path / "frames"), b"", []
    for _ in range(500):
        writer.write(line := random.randbytes(random.randrange(50)))
        data += line
        views.append(writer.source())
        assert views[-1].size == len(data)
        for view in (views[-1], random.choice(views)):
            start = random.randint(0, view.size)
            assert view.read(start, start + 3000) == data[: view.size][start : start + 3000]
    writer.flush()
    assert all(view.read(0, len(data)) == data[: view.size] for view in views)
    assert sorted(tmp_path.iterdir()) == sorted(frame_files(writer.path))
    assert frame_files(writer.path)[1].stat().st_size // 16 <= len(data) // 1000 + 1


def test_bytes_that_were_lost_before_they_made_a_frame_are_an_error(tmp_path):
    writer = FrameWriter(tmp_path / "frames")
    writer.write(b"a line")
    view = writer.source()
    for path in set(tmp_path.iterdir()) - set(frame_files(writer.path)):
        path.unlink()
    with pytest.raises(TraceError, match="shorter"):
        view.read(0, 6)
