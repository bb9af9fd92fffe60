import gc
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

from tracedive.analysis import Trace
from tracedive.cli.main import main
from tracedive.index.budget import Budget
from tracedive.index.building.coordinator import build_index
from tracedive.index.requests import Request

pytest_plugins = ["ctf_traces", "kernel_events", "small_trace"]


def pytest_addoption(parser):
    parser.addoption("--first-cases", action="store_true", help="a quicker run: only the first case of each test")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--first-cases"):
        firsts = {}
        items[:] = [item for item in items if firsts.setdefault(item.nodeid.partition("[")[0], item) is item]


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("TRACEDIVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


@pytest.fixture(autouse=True)
def closed_screens():
    yield
    if screen := sys.modules.get("screen"):
        screen.close_all()


@pytest.fixture
def without_collector():
    """For input that nests to Python's limit, where the indexes of earlier tests would have no stack left to close."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Opens a path, bytes or a list of Chrome events, in a fresh cache. Keywords shrink the `Budget`."""
    count = 0

    def load(content, format=None, **sizes):
        nonlocal count
        count += 1
        monkeypatch.setenv("TRACEDIVE_CACHE_DIR", str(tmp_path / f"cache-{count}"))
        path = content
        if not isinstance(content, Path):
            (path := tmp_path / f"loaded-{count}" / "trace").parent.mkdir()  # events tell their file's name
            path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return Trace(build_index(Request(str(path), format), budget=Budget(**{"jobs": 1, **sizes})))

    return load


@pytest.fixture
def cli(capfd):
    """Runs a command line in this process."""

    def cli(*arguments):
        capfd.readouterr()
        status = main([str(argument) for argument in arguments])
        return subprocess.CompletedProcess(arguments, status, *capfd.readouterr())

    return cli


@pytest.fixture
def program():
    """The installed command."""
    return str(Path(sys.executable).with_name("tracedive"))
