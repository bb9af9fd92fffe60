"""Reading all the traces under a folder onto one timeline."""

from itertools import compress

from ...core.errors import TraceError
from ...core.model import Problem
from ..contract import Sink, Work
from ..kernel.replay import replay
from ..source import Input
from .args import save_places
from .clock import give_clock
from .containers import Host
from .detection import is_metadata
from .functions import list_files
from .recording import TIDS, Recorded, record
from .schema import Schema
from .streams import Folder, Run, find_runs, stream_files

CUT_METADATA = Problem("truncated", "A metadata file ends part-way; the events that it declares in full were read.")
SHARED_ID = Problem("shared_id", "The metadata gives one id to several events, which are shown under all their names.")
SEVERAL_HOSTS = Problem("several_hosts", "Traces of several machines have thread ids in common; open each by itself.")

_NOTES = {"hostname": "host", "host": "host", "kernel_release": "kernel", "release": "kernel", "trace_name": "session"}
_NO_THREADS = "not recorded, so a span breaks if its thread moves; next time run: lttng add-context -u -t vpid -t vtid"


def read_session(input: Input, work: Work) -> bytes:
    if not input.is_folder or not any(map(is_metadata, input.files)):
        raise TraceError(f"{input.name} is not a folder with a CTF metadata file in it")
    folders = stream_files(input)
    if not folders:
        Folder(next(filter(is_metadata, input.files))).schema  # noqa: B018 - if that is at fault, say so instead
        raise TraceError(f"{input.name} has CTF metadata, but no stream files beside it")
    schemas = [folder.schema for folder in dict.fromkeys(folders.values())]
    declared = {event.name for schema in schemas for s in schema.streams.values() for event in s.events.values()}
    runs = find_runs(input, folders, work)
    if not runs:
        raise TraceError(f"no file in {input.name} holds a packet that fits the metadata beside it")

    def record_runs(runs: list[Run], host: Host | None) -> list[Recorded]:
        tasks = _tasks(runs, work.piece_bytes)
        sizes = [sum(run.size for run in task) for task in tasks]
        return work.map(lambda task, out: record(task, declared, host, work.chunk_bytes, out), tasks, sizes)

    # What a program's vtid stands for is in the kernel's trace, so that is read first.
    has_kernel = any(schema.is_kernel for schema in schemas)
    waits = [has_kernel and not run.schema.is_kernel and "vtid" in run.stream_class.context.members for run in runs]
    recorded = record_runs([run for run, later in zip(runs, waits, strict=True) if not later], None)
    if any(waits):
        host = Host()
        for each in recorded:
            host.update(each.host, each.recording.evidence)
        recorded += record_runs(list(compress(runs, waits)), host)
    census = replay(work, [each.recording for each in recorded])
    list_files([each.functions for each in recorded], census, work.out)
    _describe(schemas, declared, work.out)
    give_clock(schemas, work.out)
    return save_places(runs)


def _tasks(runs: list[Run], piece_bytes: int) -> list[list[Run]]:
    """Per-process buffers and rotated files make many small runs, which share tasks."""
    tasks: list[list[Run]] = []
    room = 0
    for run in runs:
        if run.size > room or not tasks:
            tasks.append([])
            room = piece_bytes
        tasks[-1].append(run)
        room -= run.size
    return tasks


def _describe(schemas: list[Schema], declared: set[str], out: Sink) -> None:
    tracers = {}
    for schema in schemas:
        environment = schema.environment
        for key in filter(environment.get, _NOTES):
            out.note(_NOTES[key], str(environment[key]))
        if "tracer_name" in environment:
            version = ".".join(str(environment[key]) for key in ("tracer_major", "tracer_minor") if key in environment)
            tracers[f"{environment['tracer_name']} {version}".strip()] = True
        out.problem(CUT_METADATA, None, schema.is_cut_short)
        out.problem(SHARED_ID, None, sum(len(stream.shared_ids) for stream in schema.streams.values()))
        lacks_tids = any(stream.context.members.keys().isdisjoint(TIDS) for stream in schema.streams.values())
        if environment.get("tracer_name") == "lttng-ust" and lacks_tids and "sched_switch" not in declared:
            out.note("tids", _NO_THREADS)
    if len({str(schema.environment["hostname"]) for schema in schemas if "hostname" in schema.environment}) > 1:
        out.problem(SEVERAL_HOSTS, None)
    if tracers:
        out.note("tracer", ", ".join(tracers))
