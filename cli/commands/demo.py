"""Explore a small real trace that comes with tracedive: Chromium drawing an animated page."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from . import explore

EXAMPLES = """
  tracedive demo
  tracedive stats "$(tracedive demo --path)\""""

TRACE = Path(__file__).with_name("demo.json.gz")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--path", action="store_true", help="print where the trace is, and exit")
    explore.add_display(parser)


def run(options: Namespace) -> None:
    if options.path:
        print(TRACE)
    else:
        explore.open_path(str(TRACE), options)
