import gzip
import io
import shutil
import tarfile
import zipfile

import pytest
from arrivals import numbers, piped, ticks
from msgspec.structs import replace
from paths import TRACES
from sources import chrome, merged, names, problems, span

from tracedive.analysis import TraceError, open_trace
from tracedive.index.input import receiver

FILES = {
    "run/a.json": chrome(span("a", 1, 5, n=1)),
    "run/README": b"Recorded on the board.\n",
    f"run/{'long' * 40}/b.json.gz": gzip.compress(chrome(span("b", 2, 1, 600, 600, n=2))),
}


def tar(files, mode="w"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name, data in files.items():
            (member := tarfile.TarInfo(name)).size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return packed.getvalue()


@pytest.mark.parametrize(
    "data",
    [tar(FILES), tar(FILES, "w:gz"), tar(FILES, "w:bz2"), zipped(FILES), gzip.compress(zipped(FILES))],
    ids=["tar", "tgz", "tbz", "zip", "zip.gz"],
)
def test_an_archive_opens_as_its_folder_would_also_from_a_pipe(load, data):
    with piped(data) as pipe:
        for trace in (load(data), merged(pipe)):
            assert [(each.name, each.args) for each in trace.events()] == [("a", {"n": 1}), ("b", {"n": 2})]
            assert problems(trace) == []
            [[path]] = trace.index.header.passed_over.values()
            assert path.endswith("/run/README")


@pytest.mark.parametrize("name", ["ctf/kernel-and-ust", "strace/ff-file-set", "chrome/counters.json"])
def test_an_archive_of_one_trace_is_that_trace(tmp_path, name):
    archive = shutil.make_archive(tmp_path / "sent", "zip", TRACES, name)
    packed, plain = ([replace(e, source="") for e in open_trace(path).events()] for path in (archive, TRACES / name))
    assert packed == plain != []


def test_a_tar_that_is_cut_short_gives_all_that_is_whole(load):
    data = tar({"a.json": ticks(50)})
    trace = load(data[: data.index(ticks(1, first=30).strip(b"[,\n")) + 5])
    assert numbers(trace) == list(range(30))
    assert any("cut short" in message for _, message in problems(trace))


def test_a_zip_that_is_cut_short_gives_all_that_is_whole(load):
    data = zipped(FILES)
    trace = load(data[: data.index(b"longlong") + 9])
    assert (names(trace), [kind for kind, _ in problems(trace)]) == (["a"], ["truncated"])


def test_a_damaged_member_of_a_zip_is_named_and_the_others_open(load):
    trace = load(zipped(FILES, zipfile.ZIP_STORED).replace(b"Recorded", b"Recoded!"))
    assert names(trace) == ["a", "b"]
    assert ["run/README" in message for _, message in problems(trace)] == [True]


def test_no_member_is_written_outside_the_cache(load, tmp_path):
    escapes = {
        f"{start}/x.symbols/file": b"text" for start in ("../" * 20 + str(tmp_path), tmp_path, "a.symbols/../..")
    }
    assert names(load(tar(FILES | escapes))) == ["a", "b"]
    assert all("unpacked" in path.parts for path in tmp_path.rglob("file"))


def test_one_that_unpacks_to_far_too_much_is_refused(load, monkeypatch):
    monkeypatch.setattr(receiver, "FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(TraceError, match="unpacks to over"):
        load(zipped({"zeros": bytes(2 * 10**6)}, zipfile.ZIP_BZIP2))
