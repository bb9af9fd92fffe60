"""Record the trace that `tracedive demo` opens: Chromium drawing the page beside this script."""

import gzip
import json
import os
import subprocess
import tempfile
import threading
import time
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

HERE = Path(__file__).parent
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update "
    "--disable-sync --remote-debugging-port=0 --trace-startup-format=json --trace-startup-duration=4 --trace-startup="
    "-*,devtools.timeline,disabled-by-default-devtools.timeline,blink.user_timing,disabled-by-default-v8.cpu_profiler"
)


def of_the_page(events):
    """Without the renderers of Chromium's own interface."""
    renderers = {e["pid"] for e in events if e["name"] == "process_name" and "Renderer" in e["args"]["name"]}
    page = {e["pid"] for e in events if e["name"] == "FunctionCall" and "kiosk.js" in json.dumps(e["args"])}
    return [event for event in events if event["pid"] in page or event["pid"] not in renderers]


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=HERE))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        trace = Path(folder, "trace.json")
        flags = [*FLAGS.split(), f"--user-data-dir={folder}", f"--trace-startup-file={trace}"]
        flags += ["--no-sandbox"] * (os.geteuid() == 0)
        with subprocess.Popen(["chromium", *flags, f"http://localhost:{server.server_port}/"]) as browser:
            while not trace.exists() and browser.poll() is None:
                time.sleep(1)
            browser.terminate()
        events = json.loads(trace.read_text())["traceEvents"]  # the other keys describe the recording machine
    lines = ",\n".join(json.dumps(event, separators=(",", ":")) for event in of_the_page(events))
    (HERE.parents[1] / "cli/commands/demo.json.gz").write_bytes(
        gzip.compress(f'{{"traceEvents":[\n{lines}]}}\n'.encode(), mtime=0)
    )
