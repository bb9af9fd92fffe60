"""Input that scripts/fuzz.py found trouble with, and input past the stated limits."""

import json
import os
import resource
import subprocess

import pytest

from tracedive.parsers.json.repair import read_object
from tracedive.parsers.source import zstd

MEMORY_BYTES, CPU_S = 512 << 20, 10


@pytest.fixture
def capped(program):
    """Runs `info` where too much memory or CPU time ends it."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_S, CPU_S))

    def capped(path, *options):
        command = [program, "info", path, "--jobs=1", "--json", *options]
        return subprocess.run(command, capture_output=True, text=True, preexec_fn=cap, check=False)

    return capped


def refusal(result):
    assert (result.returncode, result.stderr.count("\n")) == (2, 1), result.stderr
    return result.stderr


def test_a_line_of_gigabytes_is_skipped(capped, tmp_path):
    path = tmp_path / "trace"
    path.write_bytes(b"main;work 1\n" * 1000)
    os.truncate(path, 1 << 30)
    result = capped(path, "--format=folded")
    assert (result.returncode, json.loads(result.stdout)["counts"]["samples"]) == (0, 1000)


def test_a_decompression_bomb_is_refused(capped, tmp_path):
    path = tmp_path / "trace"
    event = b'[{"ph":"X","name":"a","ts":1,"dur":1},'
    path.write_bytes(zstd().compress(event) + zstd().compress(b" " * (16 << 20)) * 4096)
    assert "times" in refusal(capped(path))


@pytest.mark.parametrize(
    "metadata",
    [
        "/* CTF 1.8 */ trace { major = 1; minor = 8; byte_order = le; packet.header := " + "struct { " * 100_000,
        '\x1e{"type":"preamble","version":2,"attributes":' + "[" * 100_000 + "]" * 100_000 + "}",
    ],
    ids=["tsdl", "json"],
)
def test_deeply_nested_ctf_metadata_is_refused(capped, tmp_path, metadata):
    (folder := tmp_path / "trace").mkdir()
    (folder / "metadata").write_text(metadata)
    (folder / "stream").write_bytes(bytes(64))
    assert "nest" in refusal(capped(folder))


def test_deeply_nested_args_cost_only_their_event(capped, tmp_path):
    path = tmp_path / "trace"
    event = '{"ph":"X","name":"a","ts":1,"dur":1,"args":{"a":%s}}'
    path.write_text(f"[{event % 1},\n{event % ('[' * 100_000 + ']' * 100_000)},\n{event % 2}]")
    info = json.loads(capped(path).stdout)
    assert (info["counts"]["spans"], len(info["problems"])) == (2, 1)


@pytest.mark.parametrize("damage", ["{" * 900_000, " " * 800_000 + '{"a"' * 30_000], ids=["braces", "keys"])
def test_a_long_run_of_broken_objects_takes_linear_time(capped, tmp_path, damage):
    path = tmp_path / "trace"
    event = '{"ph":"X","name":"a","ts":1,"dur":1}'
    path.write_text(f"[{event},\n{event},\n{{{damage},\n{event}]")
    assert json.loads(capped(path).stdout)["counts"]["spans"] == 3


@pytest.mark.parametrize("value", ['"x\\ud83d\\ude00y"', "false", "-1.5e+10", "[1, {}]"])
def test_a_sound_object_needs_no_mending_wherever_a_window_ends(value):
    for padding in range(4060, 4100):
        text = f'{{"a":{" " * padding}{value}}}'
        assert read_object(f"[{text}]", 1, {}) == (1 + len(text), json.loads(text), None)


def test_a_weight_beyond_any_integer_is_summed_up_without_a_warning(program, tmp_path):
    (path := tmp_path / "trace").write_text("main;heavy 1e91\nmain;light 1\n")
    result = subprocess.run([program, "summary", path, "--json"], capture_output=True, text=True, check=True)
    assert (result.stderr, json.loads(result.stdout)["busiest_names"][0]["name"]) == ("", "heavy")
