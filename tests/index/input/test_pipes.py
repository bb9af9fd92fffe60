import bz2
import gzip
import json
import lzma
import os
import subprocess
import zlib
from random import Random

import pytest
from arrivals import kind_of, numbers, piped, ticks, watching

from tracedive.analysis import Trace, TraceError, open_trace
from tracedive.capture.compression import Unpacker
from tracedive.index.budget import Budget
from tracedive.index.building import coordinator as build
from tracedive.index.input.saving import save_trace
from tracedive.index.requests import Request
from tracedive.parsers.source import zstd

PACKERS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstd().compress, "xz": lzma.compress, "bzip2": bz2.compress}


@pytest.mark.parametrize("packer", PACKERS)
def test_members_unpack_however_the_stream_is_cut(packer):
    random = Random(packer)
    parts = [ticks(30), b"", b"0" * 700_000, ticks(5, noise=50)]
    packed, unpacker, plain = b"".join(map(PACKERS[packer], parts)), Unpacker("trace"), []
    while packed:
        size = random.choice([1, 2, 9, 5000])
        plain += unpacker.feed(packed[:size])
        packed = packed[size:]
    assert b"".join([*plain, *unpacker.finish()]) == b"".join(parts)
    assert unpacker.damaged_at is None


def test_a_cut_gzip_gives_what_zlib_gives(load):
    cut = gzip.compress(ticks(3000, noise=9))[:30_000]
    trace = load(cut)
    assert numbers(trace) == list(range(zlib.decompressobj(31).decompress(cut).count(b"}}")))
    assert "compressed data is cut short" in str(trace.info()["problems"])


@pytest.mark.parametrize("packer", ["plain", "zstd"])
def test_standard_input_is_read_and_saved_as_it_came(program, tmp_path, packer):
    data = PACKERS[packer](ticks(100))
    command = [program, "stats", "-", "--json", "--save", tmp_path / "kept"]
    [row] = json.loads(subprocess.run(command, input=data, capture_output=True, check=True).stdout)
    assert (row["count"], row["total_ns"]) == (100, 300_000)
    assert (tmp_path / "kept").read_bytes() == data


def test_saving_replaces_nothing(tmp_path):
    (tmp_path / "precious").write_text("mine")
    with piped(gzip.compress(ticks(9))) as pipe:
        with pytest.raises(TraceError, match="exists"):
            open_trace(pipe, save=tmp_path / "precious")
        save_trace(open_trace(pipe).index, str(tmp_path / "later"))
    assert ((tmp_path / "precious").read_text(), (tmp_path / "later").read_bytes()) == ("mine", ticks(9))


@pytest.mark.parametrize(("data", "message"), [(b"", "is empty"), (b"ab", "not in a known trace format")])
def test_a_pipe_with_no_trace_is_one_line(cli, data, message):
    with piped(data) as pipe:
        result = cli("info", pipe)
    assert (result.returncode, result.stderr.count("\n"), message in result.stderr) == (2, 1, True)


def test_an_endless_pipe_stops_at_the_limit(program, monkeypatch):
    monkeypatch.setenv("TRACEDIVE_CACHE_SIZE", "1M")
    line = ticks(1).decode().strip()
    with subprocess.Popen(["yes", line], stdout=subprocess.PIPE) as endless:
        result = subprocess.run([program, "info", "-", "--json"], stdin=endless.stdout, capture_output=True, text=True)
    info = json.loads(result.stdout)
    assert 1e6 < info["counts"]["spans"] * len(line) < 3e6
    assert "at the cache's limit of 1.00 MB" in result.stderr
    assert "cache's limit" in str(info["problems"])


def test_a_slow_pipe_is_live_until_it_ends(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with watching(tmp_path / "fifo") as watcher:
        with (tmp_path / "fifo").open("wb") as pipe, gzip.open(pipe, "wb") as packed:
            for batch in range(3):
                packed.write(ticks(10, 10 * batch))
                packed.flush()
                assert numbers(watcher.live_with(10 * batch + 10)) == list(range(10 * batch + 10))
        assert numbers(watcher.until("done")) == list(range(30))
    assert kind_of(watcher.seen[0]) == "opened"


def test_the_indexer_inherits_a_process_substitution():
    with piped(ticks(7)) as pipe, watching(pipe) as watcher:
        assert numbers(watcher.until("done")) == list(range(7))


def test_reading_ahead_of_a_long_stream_changes_nothing(monkeypatch):
    monkeypatch.setattr(build, "READ_AHEAD_BYTES", 100_000)
    monkeypatch.setattr(build, "_POLL_S", 0)
    with piped(bz2.compress(ticks(20_000, noise=10), 1)) as pipe:
        index = build.build_index(Request(pipe), budget=Budget(2, 3000, 50_000, 20_000))
    assert numbers(Trace(index)) == list(range(20_000))


def test_layers_unpack_however_the_stream_is_cut(load):
    packed = plain = '[{"ph":"X","ts":1,"dur":2,"name":"Größe 𝄞 Ā"}]\r\n'.encode()
    for layer in (gzip.compress, lzma.compress, bz2.compress):
        packed = layer(packed)
    unpacker = Unpacker("trace")
    parts = [part for byte in packed for part in unpacker.feed(bytes([byte]))]
    assert (b"".join([*parts, *unpacker.finish()]), unpacker.damaged_at) == (plain, None)
    assert [event.name for event in load(packed).events()] == ["Größe 𝄞 Ā"]


def test_the_limit_on_expansion_is_for_all_layers(monkeypatch):
    monkeypatch.setattr("tracedive.capture.compression.FREE_EXPANSION_BYTES", 1000)
    with pytest.raises(TraceError, match="2000 times"):
        list(Unpacker("trace").feed(gzip.compress(gzip.compress(b" " * 3_000_000))))


@pytest.mark.parametrize(("name", "pack"), [("cpu.prof", gzip.compress), ("trace.txt", bz2.compress)])
def test_a_file_in_a_folder_is_unpacked_if_its_name_is_no_streams(load, tmp_path, name, pack):
    (folder := tmp_path / "folder").mkdir()
    (folder / name).write_bytes(pack(ticks(9)))
    assert numbers(load(folder)) == list(range(9))
