"""A trace of a few events, in a file."""

import subprocess

import pytest
from arrivals import ticks

TICKS = ticks(200)


@pytest.fixture
def shell(tmp_path, program):
    (tmp_path / "t.json").write_bytes(TICKS)

    def shell(script):
        script = script.replace("tracedive", program)
        return subprocess.run(["bash", "-o", "pipefail", "-c", script], cwd=tmp_path, capture_output=True, text=True)

    return shell
