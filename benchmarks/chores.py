"""Varied work for strace to log, until its log has some size: chores.py LOG BYTES"""

import asyncio
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

FOLDERS = sorted(path for top in ("include", "lib", "share") for path in Path("/usr", top).iterdir() if path.is_dir())
HEADERS = sorted(Path("/usr/include").glob("*.h"))
MODULES = sorted(sys.stdlib_module_names & {"asyncio", "decimal", "logging", "pydoc", "sqlite3", "ssl", "unittest"})


def run(*command):
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=False)


def build(random):
    with ThreadPoolExecutor(4) as pool:
        for header in random.choices(HEADERS, k=20):
            pool.submit(run, "gcc", "-c", "-xc", "-o", "/dev/null", header)


def search(random):
    """`head` ends those that would go on for long."""
    for job in ('find "$@" -size +1k', 'grep -rc none "$@"', 'tar cf - "$@"'):
        size = 3_000_000 if job.startswith("tar") else 200_000
        run("sh", "-c", f"{job} | head -c {size}", "sh", *random.choices(FOLDERS, k=8))


def start_python(random):
    run(sys.executable, "-c", f"import {', '.join(random.sample(MODULES, 4))}")


def serve(random):
    """Clients of a Unix socket, whose server hands its work to threads."""

    async def answer(reader, writer):
        while line := await reader.readline():
            writer.write(await asyncio.to_thread(line.upper))
        writer.close()

    async def ask(path):
        reader, writer = await asyncio.open_unix_connection(path)
        for _ in range(random.randrange(30)):
            writer.write(b"%x\n" % random.getrandbits(64))
            await reader.readline()
        writer.close()

    async def both(path):
        async with await asyncio.start_unix_server(answer, path):
            await asyncio.gather(*(ask(path) for _ in range(30)))

    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(both(Path(folder, "socket")))


def main(log, size):
    random = Random(1)
    while Path(log).stat().st_size < int(size):
        random.choice([build, search, start_python, serve])(random)


if __name__ == "__main__":
    main(*sys.argv[1:])
