"""What the indexes take on disk. Clearing them loses nothing: they are built again, and marks are kept elsewhere."""

from argparse import ArgumentParser, Namespace

from .. import options as shared

EXAMPLES = """
  tracedive cache
  tracedive cache clear
  TRACEDIVE_CACHE_DIR=/mnt/usb/cache tracedive big.json     keep the indexes elsewhere
  TRACEDIVE_CACHE_SIZE=500M tracedive big.json              keep them within a limit"""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("action", nargs="?", choices=("list", "clear"), default="list")
    shared.add_output(parser, top=None)


def run(options: Namespace) -> None:
    import time

    from ...core.units import format_bytes
    from ...index import cache
    from ..output import open_output

    entries = cache.clear() if options.action == "clear" else cache.entries()
    rows = [
        {
            "trace": entry.trace,
            "format": entry.format,
            "bytes": entry.size,
            "size": format_bytes(entry.size),
            "used": time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.used)),
        }
        for entry in entries[: options.top]
    ]
    with open_output(options) as out:
        if out.style != "table":
            out.rows(rows, ("trace", "format", "bytes", "used"))
            return
        if rows and options.action == "list":
            out.table(rows, ("trace", "format", "size", "used"), right=("size",))
        total = f"{len(entries)} index{'' if len(entries) == 1 else 'es'}, {format_bytes(sum(e.size for e in entries))}"
        total = f"removed {total}" if options.action == "clear" else f"{total} of {format_bytes(cache.size_limit())}"
        out.lines([f"{total}, in {cache.cache_folder()}"])
        if options.action == "clear":
            out.lines(f"kept {entry.trace}, which is open" for entry in cache.entries())
